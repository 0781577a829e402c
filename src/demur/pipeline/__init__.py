"""The commands' work, from options to an outcome."""
