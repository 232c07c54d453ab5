"""Mock tools in place of the agent's own functions."""
