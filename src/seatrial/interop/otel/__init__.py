"""OpenTelemetry GenAI spans, read as trials."""
