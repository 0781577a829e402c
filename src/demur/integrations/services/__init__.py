"""Trackers and forges: GitHub, GitLab, Jira, and the providers that choose among them."""
