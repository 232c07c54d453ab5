"""Results across runs: trends, leaderboards, flaky cases and robustness."""
