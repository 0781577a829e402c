"""The tests that a change touches, read as syntax trees before it and after."""
