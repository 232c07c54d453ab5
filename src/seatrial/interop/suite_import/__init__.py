"""Cases written for other evaluation tools."""
