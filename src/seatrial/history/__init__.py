"""Analyse stored runs: trends, leaderboards, flaky cases and robustness, with a cache for slow results."""
