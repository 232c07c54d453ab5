"""Runs on a fleet of workers that share PostgreSQL, an object store and Redis."""
