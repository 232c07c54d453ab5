"""Run an AI agent in a sandbox, score it, and tell CI to ship, review or block."""
