"""Run a team's services, server and workers on one machine."""
