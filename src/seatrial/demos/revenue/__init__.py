"""The revenue demo: ingest exports, capture a snapshot, and gate an agent on it."""
