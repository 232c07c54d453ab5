"""Gate pull requests from a CI job."""
