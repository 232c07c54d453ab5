"""Score a trace against its case, with built-in checks, Python scorers, embeddings and judges."""
