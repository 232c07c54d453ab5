"""Loading, checking and selecting from suites."""
