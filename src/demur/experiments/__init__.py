"""Runs that demur makes itself, and what they show."""
