"""Convert the cases of other evaluation tools to suites."""
