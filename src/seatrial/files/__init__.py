"""Read, validate and write users' files."""
