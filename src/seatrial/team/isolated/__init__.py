"""A submitted suite's scorers, tool functions and data interface, run in a sandbox of their own."""
