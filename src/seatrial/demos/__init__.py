"""Projects that show Seatrial at work with no key, and the one that `init` writes."""
