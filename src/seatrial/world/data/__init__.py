"""Declare queries once, and answer them live in production and from a snapshot in a trial."""
