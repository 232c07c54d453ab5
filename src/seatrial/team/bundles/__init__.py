"""A project on its way to a worker, by digest."""
