"""Read commits of the project's git repository."""
