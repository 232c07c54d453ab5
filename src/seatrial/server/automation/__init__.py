"""Run a team server's background work: schedules, pushed commits and alerts."""
