"""The knowledge graph of a seller's world, and the queries over it."""
