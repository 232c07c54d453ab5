"""The support demo: a prompt edit that looks harmless, and is blocked."""
