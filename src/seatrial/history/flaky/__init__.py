"""Detect flaky cases, and quarantine them."""
