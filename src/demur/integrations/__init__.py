"""Thin edges over an outcome, for the places where people and agents already work."""
