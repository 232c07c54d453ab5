# Suites, repositories, schedules and alerts: see docs/team/deploy.md and automation.md.
suites: []
