"""Match text, names and JSON values against what a user wrote."""
