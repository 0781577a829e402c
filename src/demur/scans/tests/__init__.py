"""Read the tests of a change as syntax, and compare the old ones with the new."""
