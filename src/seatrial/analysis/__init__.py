"""Compute summaries, comparisons and verdicts from results. Nothing here does I/O."""
