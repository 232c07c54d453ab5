"""Fill a slot's workspace, and read from outside the sandbox what a trial did to it."""
