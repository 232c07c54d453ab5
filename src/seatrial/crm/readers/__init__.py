"""Readers of the files that sales tools export."""
