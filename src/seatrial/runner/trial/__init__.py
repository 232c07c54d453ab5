"""Run and score single trials."""
