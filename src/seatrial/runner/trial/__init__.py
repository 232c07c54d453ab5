"""One trial: the agent set up in its sandbox, and all that goes on around it."""
