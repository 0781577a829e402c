"""Seat reviewers, read their reports, and put their findings to the proof."""
