"""Pack a project to send to workers, then unpack it, check it and run it without trusting it."""
