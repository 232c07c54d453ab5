"""Confined processes that run the agent."""
