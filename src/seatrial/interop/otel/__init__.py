"""Export trials as OpenTelemetry GenAI spans, and import spans as trials."""
