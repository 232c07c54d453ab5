"""Edit cases in place in a suite's files, keeping their formatting and history."""
