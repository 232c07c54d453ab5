"""What each kind of sandbox does to hold the agent in."""
