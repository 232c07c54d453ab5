"""Read the files that sales tools export."""
