"""Outcomes as people read them: on a terminal, in Markdown, in HTML and as SARIF."""
