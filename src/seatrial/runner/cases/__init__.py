"""Making, checking and keeping cases, and the snapshots that they run against."""
