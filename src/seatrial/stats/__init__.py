"""Intervals and tests. Knows nothing of agents."""
