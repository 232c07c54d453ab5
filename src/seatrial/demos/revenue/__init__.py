"""The revenue demo: from exports to a frozen world to a gate."""
