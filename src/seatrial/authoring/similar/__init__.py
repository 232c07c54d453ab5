"""Find similar and duplicate cases by their embeddings."""
