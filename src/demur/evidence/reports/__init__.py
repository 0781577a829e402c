"""Readers of each runner's results. Each raises ValueError for a report that it cannot read."""
