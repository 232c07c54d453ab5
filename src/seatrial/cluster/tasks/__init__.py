"""What workers do. Every module here is imported by each of them."""
