"""Pure functions: every judgement that demur makes itself."""
