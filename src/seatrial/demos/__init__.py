"""Demo projects that need no API key, and the starter project that `init` writes."""
