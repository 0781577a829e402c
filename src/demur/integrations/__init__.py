"""Connections to the tools that people and agents already use: hooks, MCP, forges, trackers and CI."""
