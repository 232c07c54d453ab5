"""The types that every other package shares, with digests, errors and matching. Nothing here does I/O."""
