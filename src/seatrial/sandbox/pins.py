"""The exact packages that a lock file names. Nothing else in it reaches the installer."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seatrial.files.text import input_error, read_text

_PIN = re.compile(
    r"(?P<name>[A-Za-z0-9][\w.-]*)(?:\[[\w., -]*\])?\s*==\s*(?P<version>\d[\w.!+-]*)"
    r"""(?P<marker>\s*;(?:[\w .()<>=!~]|'[\w .,*+!-]*'|"[\w .,*+!-]*")+?)?"""
    r"(?P<hashes>(?:\s+--hash[= ]\w+:[0-9a-f]+)*)",
    re.ASCII,
)
_SETS_AN_INDEX = re.compile(r"(-i|--index-url|--extra-index-url|--trusted-host|--only-binary)\b")
_THE_PROJECT_ITSELF = re.compile(r"(-e\s+)?(file:)?\./?(\[[\w., -]*\])?")


def pins_in(text: str, path: Path) -> list[str]:
    """From text in the form of requirements.txt. Packages come from this machine's index, whatever it says."""
    pins = []
    for number, line in _logical_lines(text):
        if _SETS_AN_INDEX.match(line) or _THE_PROJECT_ITSELF.fullmatch(line):
            continue
        if not (pin := _PIN.fullmatch(line)):
            message = (
                f"{line!r:.120} is not one version of a published package. Write NAME==VERSION for every "
                "package, as `uv pip compile` does, or give the agent an `image`."
            )
            raise input_error(path, number if path.suffix == ".txt" else None, message)
        if pin["name"].lower() != "seatrial":  # The agent always gets the one that runs it.
            pins.append(f"{pin['name']}=={pin['version']}{pin['marker'] or ''}{pin['hashes']}")
    return pins


def read_packages(path: Path) -> list[dict[str, Any]]:
    """The entries of a uv.lock."""
    try:
        packages = tomllib.loads(read_text(path)).get("package")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise input_error(path, None, f"This is not a uv.lock: {error}. Run `uv lock` again.") from None
    if not (isinstance(packages, list) and all(isinstance(each, dict) for each in packages)):
        raise input_error(path, None, "This uv.lock lists no packages. Run `uv lock` again.")
    return packages


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    start, words = 0, list[str]()
    for number, written in enumerate([*text.split("\n"), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", written).strip()
        start = start if words else number
        words += line.removesuffix("\\").split()
        if words and not line.endswith("\\"):
            yield start, " ".join(words)
            words = []
