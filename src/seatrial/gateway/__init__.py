"""Serve a sandboxed agent's model and tool calls, and record them. The agent can reach nothing else."""
