"""Learning from past reviews: the backlog, the retrospective and the dashboard."""
