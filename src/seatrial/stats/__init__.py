"""Confidence intervals and statistical tests. Nothing here knows about agents."""
