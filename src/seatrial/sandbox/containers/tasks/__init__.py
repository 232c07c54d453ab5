"""The containers of Harbor tasks: one that the agent works in, and a copy of it for the tests."""
