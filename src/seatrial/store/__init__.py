"""Store runs, trials and traces in SQLite or PostgreSQL, with files on disk or in S3."""
