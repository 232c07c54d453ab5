# Suites, repositories, schedules and alerts: see docs/server.md, triggers.md and alerts.md.
suites: []
