"""Follows a suite whose file was renamed or moved."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from seatrial.core.agent import Agent
from seatrial.core.errors import InputError
from seatrial.files.documents import read_document
from seatrial.files.project import lies_in
from seatrial.files.text import read_bytes
from seatrial.runner.agents.base import kind_of
from seatrial.suites.private import documents_in


def suites_in(root: Path) -> Iterator[tuple[Path, str]]:
    """Each file that looks like a suite, with the suite's name."""
    for path in sorted(documents_in(root)):
        if lies_in(root, path) and (name := suite_name(path)):
            yield path, name


def suite_name(path: Path) -> str | None:
    """None unless there is a suite at `path`."""
    with suppress(InputError, OSError):
        data = read_document(path).data if path.is_file() and b"cases" in read_bytes(path) else None
        if isinstance(data, dict) and "name" in data and "cases" in data:
            return str(data["name"])
    return None


def agent_seen_from(folder: Path, agent: Agent, written_in: Path) -> Agent:
    """The same agent, with its paths starting from `folder`."""
    if folder == written_in:
        return agent

    def moved(name: str) -> str:
        is_path = name and not os.path.isabs(name) and os.path.exists(written_in / name)
        return os.path.join(os.path.relpath(written_in, folder), name) if is_path else name

    return kind_of(agent).with_paths(moved)
