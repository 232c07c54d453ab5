"""One data interface, answered live in production and from a snapshot in a trial."""
