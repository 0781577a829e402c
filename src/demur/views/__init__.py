"""Outcomes as people read them. A view is never read back."""
