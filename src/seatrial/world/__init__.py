"""Simulate the tools and data that an agent works with during a trial."""
