"""Deterministic checks that need no model, and run before any money is spent."""
