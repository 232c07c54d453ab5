"""Git commits and pull requests."""
