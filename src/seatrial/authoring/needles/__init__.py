"""Generate needle cases, and report how many needles an agent found."""
