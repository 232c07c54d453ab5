"""The kinds of agent. Each has a module here that is named after its key in `Agent` and defines `Kind`."""
