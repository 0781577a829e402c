"""From git to a pinned change and its snapshots. No other package calls git."""
