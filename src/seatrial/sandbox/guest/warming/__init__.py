"""Work done once in the parent, so that no trial repeats it."""
