"""Results made elsewhere, read as rows of one shape."""
