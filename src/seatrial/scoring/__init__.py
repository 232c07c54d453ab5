"""From a case and a trace to scores."""
