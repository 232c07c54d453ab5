"""For commands that only look, and so should not make a store."""

import os


def store_exists() -> bool:
    name = os.environ.get("SEATRIAL_STORE") or ".seatrial"
    return "://" in name or os.path.exists(os.path.expanduser(name))
