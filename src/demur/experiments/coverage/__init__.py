"""Covered lines: which of the changed lines the head's own run executed."""
