"""Export run metrics to Parquet, and query them with SQL."""
