"""A judge measured against people's labels, and what follows from that."""
