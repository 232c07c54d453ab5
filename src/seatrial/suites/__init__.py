"""Load and validate suites, and select their cases."""
