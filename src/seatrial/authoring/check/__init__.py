"""Find mistakes and weak cases in a suite without running its agent."""
