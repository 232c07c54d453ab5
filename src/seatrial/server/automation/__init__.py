"""What a team's server does by itself: schedules, pushed commits and alerts."""
