"""Run a submitted suite's scorers, tool functions and data interface in a sandbox of their own."""
