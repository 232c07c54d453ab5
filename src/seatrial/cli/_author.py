import os


def author() -> str:
    """The name that is recorded with a change made at a terminal."""
    return os.environ.get("USER") or "local"
