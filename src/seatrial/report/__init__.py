"""Render results for a terminal, as Markdown, JUnit XML or HTML, and as JSON."""
