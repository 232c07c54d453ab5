"""Replace the agent's own functions with mock tools."""
