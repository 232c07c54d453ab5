"""Build a knowledge graph from a seller's exports, and query it."""
