"""The experiments that catch source which is written for the tests."""
