"""Import and export: other tools' suites and results, OpenTelemetry spans, and SQL over past runs."""
