"""Write, generate, check and maintain suites, cases, datasets and snapshots."""
