"""Read OpenTelemetry spans of model and tool calls into a trace."""
