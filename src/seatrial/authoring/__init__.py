"""Write, check and maintain cases, datasets and snapshots."""
