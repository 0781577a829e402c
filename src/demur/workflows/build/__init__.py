"""From a ticket to an accepted branch. table.toml is the router; the modules are the kinds of phase that it names."""
