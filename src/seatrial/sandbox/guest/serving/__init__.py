"""Start the agent's server for one trial, and send it the task."""
