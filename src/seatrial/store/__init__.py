"""Runs, trials and traces on disk."""
