"""Frozen types, digests and errors. Nothing here does I/O."""
