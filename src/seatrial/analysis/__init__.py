"""Pure functions from stored results to summaries, comparisons and verdicts."""
