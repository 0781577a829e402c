"""Processes, sandboxes, and the running of jobs."""
