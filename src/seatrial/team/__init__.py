"""Run submitted projects on shared workers."""
