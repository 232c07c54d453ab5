"""Read the rewards that a task's tests wrote. Code of the agent's may have run beside them."""

import math
import os
import stat
from pathlib import Path

import msgspec

from seatrial.core.harbor import MAIN_REWARD
from seatrial.core.text import brief

FOLDER = "/logs/verifier"
_MAX_BYTES = 65_536


def read_rewards(folder: Path, tests: Path) -> dict[str, float]:
    """Raises `ValueError`, saying why, unless there is a reward that can be read."""
    several, one = _read(folder / "reward.json"), _read(folder / "reward.txt")
    if several is None:
        if one is None:
            raise ValueError(f"the tests wrote neither reward.txt nor reward.json in {FOLDER}")
        return {MAIN_REWARD: _number(one)}
    try:
        rewards = msgspec.json.decode(several, type=dict[str, float])
    except (msgspec.DecodeError, UnicodeError):
        rewards = {}
    if not rewards:
        raise ValueError(f"reward.json must hold names and numbers, but holds {_shown(several)}")
    # In Harbor, reward.json wins. Then a program under test could outvote the tests by writing one.
    if one is not None and not _names_json(tests):
        return {MAIN_REWARD: _number(one)}
    return rewards


def _names_json(tests: Path) -> bool:
    files = (each for each in tests.rglob("*") if each.suffix in (".sh", ".py") and not each.is_symlink())
    return any(each.is_file() and b"reward.json" in each.read_bytes() for each in files)


def _read(path: Path) -> bytes | None:
    """The container has ended, so nothing can change between the look and the read."""
    try:
        if not os.path.lexists(path):
            return None
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_BYTES:
            raise ValueError(f"{path.name} is not a plain file of at most {_MAX_BYTES >> 10} KB")
        return path.read_bytes()
    except OSError as error:
        raise ValueError(f"{path.name} cannot be read: {error.strerror}") from None


def _number(content: bytes) -> float:
    try:
        number = float(content)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"reward.txt must hold one number, but holds {_shown(content)}")
    return number


def _shown(content: bytes) -> str:
    return brief(content.decode(errors="replace"))
