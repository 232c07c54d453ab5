"""Copy, back up, restore and prune a store."""
