"""Find the files that would tell an agent what is expected of it, so that they can be hidden."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.suite import Suite
from seatrial.files.archives import members_of
from seatrial.files.documents import read_document
from seatrial.files.functions import is_object
from seatrial.files.project import lies_in
from seatrial.files.survey import Survey, opening_of, survey
from seatrial.files.tables import DOCUMENT_SUFFIXES
from seatrial.suites.case_files import matching_files, names_a_file
from seatrial.suites.references import code_file, references_of
from seatrial.suites.workspaces import hidden_tests_of

_NO_SUITES = {".git", "node_modules", "__pycache__", "site-packages", ".mypy_cache", ".seatrial"}
_HEAD_BYTES = 8 * 2**20
_DISTINCT_STEM = 4
_CASES_KEY = re.compile(rb"""cases["']?\s*:""")
# Apart, since a pattern that starts with plain text is many times quicker to look for in a long file.
_SIGNS_OF_FILES = (
    rb"\.(?i:ya?ml|json|ndjson|[ct]sv|xlsx)",
    rb"/\*",
    *(key + rb"""["']?\s*:""" for key in (b"scorers", b"world", b"paraphrases", b"verify")),
)


def private_files(
    suite: Suite, suite_boundary: Path | None, project: Path, boundary: Path | None
) -> list[Path]:
    """This suite's files, data and scorers, and every other suite in `project` with its own.

    The boundaries are those of the suite's files and of `project`, which may be another commit's copy.
    """
    folder = Path(suite.source.folder)
    own = {Path(name) for name in suite.source.files}
    owners: list[Suite | Case] = [suite, *suite.cases]
    references = {each._replace(place=()) for owner in owners for each in references_of(owner)}
    found = own | {
        each.path(folder, suite_boundary) for each in references if each.kind in ("scorer", "data")
    }
    found |= hidden_tests_of(suite)
    found |= {folder / suite.recorded_services} if suite.recorded_services else set()
    found.update(files_of_suites(project, boundary, own))
    needed = {each.path(folder, suite_boundary) for each in references if each.kind == "interface"}
    needed |= _agent_files(suite, suite_boundary)
    if boundary:
        found = {path for path in found if lies_in(boundary, path)}
    files = {path for path in found if os.path.isfile(path)}
    files |= {path.resolve() for path in files}
    tests = {path for path in found if os.path.isdir(path) and not folder.is_relative_to(path.resolve())}
    hidden = {path.resolve() for path in (*files, *tests, *_copies_of(files - needed))}
    return sorted(hidden - {path.resolve() for path in needed})


def files_of_suites(project: Path, boundary: Path | None, skipped: Container[Path] = ()) -> Iterator[Path]:
    """Yield each suite in `project`, with the cases, data and scorers that it names."""
    for path in documents_in(project.resolve()):
        if path not in skipped:
            with suppress(InputError, OSError):
                yield from _files_of_other_suite(path, boundary)


def _copies_of(files: set[Path]) -> Iterator[Path]:
    """Yield the backups that editors, sed and patch leave: NAME.bak, NAME~, .NAME.swp and #NAME#."""
    for folder in {path.parent for path in files}:
        with suppress(OSError):
            for name in os.listdir(folder):
                bare = name.strip("#").removeprefix(".")
                stems = (bare[: end.start()] for end in re.finditer(r"[.~]|$", bare))
                if any(folder / stem in files for stem in stems) and os.path.isfile(folder / name):
                    yield folder / name


def copies_of_cases(suite: Suite, surveys: Iterable[Survey]) -> Iterator[Path]:
    """Yield the files that have most of their lines in common with one of the suite's, and archives of them."""
    own = {Path(name): file for name in suite.source.files for file in survey(Path(name)).files.values()}
    contents, openings = {each.content for each in own.values()}, {each.opening for each in own.values()}
    stems = "|".join(re.escape(path.stem) for path in own if len(path.stem) >= _DISTINCT_STEM)
    named_alike = re.compile(rf"(?i)(?:{stems or '(?!)'})[^/]*\Z").search
    lines = cache(_lines_of)
    for found in surveys:
        for name, file in found.files.items():
            if not openings.isdisjoint(file.members):
                held = _lines_in_archive(found.root / name, openings)
                if any(_overlaps(each, map(lines, own)) for each in held):
                    yield found.root / name
            elif file.opening and (file.opening in openings or named_alike(name)):
                path = found.root / name
                if (
                    path not in own
                    and not name.endswith(".py")
                    and (file.content in contents or _overlaps(_lines_of(path), map(lines, own)))
                ):
                    yield path


def _lines_of(path: Path) -> set[bytes]:
    with suppress(OSError), path.open("rb") as file:
        return _distinct_lines(file.read(_HEAD_BYTES))
    return set()


def _lines_in_archive(path: Path, openings: set[int]) -> Iterator[set[bytes]]:
    with suppress(OSError):
        for name, head in members_of(path.name, path.read_bytes()):
            if opening_of(head) in openings and not name.endswith(".py"):
                yield _distinct_lines(head)


def _distinct_lines(content: bytes) -> set[bytes]:
    """Return the lines that are long enough to tell files apart, except a table's header."""
    lines = content.splitlines()
    return {line for line in map(bytes.strip, lines[not lines or b"{" not in lines[0] :]) if len(line) >= 8}


def _overlaps(lines: set[bytes], originals: Iterable[set[bytes]]) -> bool:
    return any(2 * len(lines & each) > min(len(lines), len(each)) for each in originals)


def exposed_files(suite: Suite, folder: Path) -> list[Path]:
    """List what the suite gives the agent by name: under `expose`, or as a file in `env`, `command` or `mounts`."""
    words = [
        *suite.env.values(),
        *((*suite.agent.program, *suite.agent.mounts.values()) if suite.agent else ()),
    ]
    files = [
        word
        for word in words
        if os.path.isfile(folder / word) and not re.search(r"(?i)(^|/)\.env|\.env$", word)
    ]
    named = (Path(os.path.realpath(folder / name)) for name in (*suite.expose, *files))
    return [path for path in named if not {".git", ".seatrial"} & {path.name}]


def _agent_files(suite: Suite, boundary: Path | None) -> set[Path]:
    folder = Path(suite.source.folder)
    if suite.agent and is_object(suite.agent.python):
        return set()  # What it needs of a hidden file is copied.
    if suite.agent and suite.agent.python:
        with suppress(InputError):  # The sandbox says what is wrong with it.
            return {code_file(suite.agent.python, folder, boundary)}
    return {folder / word for word in (suite.agent.program if suite.agent else ()) if word.endswith(".py")}


def documents_in(project: Path) -> Iterator[Path]:
    """Yield the project's YAML and JSON files, skipping environments and caches."""
    for folder, subfolders, names in os.walk(project):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in subfolders
        subfolders[:] = [] if is_environment else [each for each in subfolders if each not in _NO_SUITES]
        yield from (Path(folder, name) for name in names if name.lower().endswith(DOCUMENT_SUFFIXES))


def _files_of_other_suite(path: Path, boundary: Path | None) -> Iterator[Path]:
    """Yield the private files of `path` if it looks like a suite. It is parsed only if it may name others."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        content = file.read(_HEAD_BYTES)
        if not _CASES_KEY.search(content):
            return
        content += file.read()
    has_expectations = re.search(rb"""\bexpect["']?\s*:""", content) and re.search(
        rb"""\binput["']?\s*:""", content
    )
    if has_expectations:
        yield path
    if not any(re.search(each, content) for each in _SIGNS_OF_FILES):
        return
    data = read_document(path).data
    if isinstance(data, dict) and "name" in data and data.get("cases"):
        cases = data["cases"] if isinstance(data["cases"], list) else [data["cases"]]
        patterns = [
            str(each["file"] if isinstance(each, dict) else each) for each in cases if names_a_file(each)
        ]
        case_files = [file for pattern in patterns for file in matching_files(pattern, path.parent, boundary)]
        if case_files or has_expectations or "judge" in data:
            yield from (path, *case_files)
            for owner in (data, *cases):
                yield from _named_by(owner, path.parent, boundary)


def _named_by(owner: Any, folder: Path, boundary: Path | None) -> Iterator[Path]:
    """Yield the scorers, data files and hidden tests named by a suite or a case, which may not be valid."""
    if isinstance(owner, dict):
        for turn in owner["turns"] if isinstance(owner.get("turns"), list) else ():
            yield from _named_by(turn, folder, boundary)
        expect = owner.get("expect")
        scorers = expect.get("scorers") if isinstance(expect, dict) else None
        for name in _texts(scorers):
            with suppress(InputError, ValueError):
                yield code_file(name, folder, boundary)
        for name in _texts([owner.get("world"), owner.get("paraphrases")]):
            if not os.path.isdir(folder / name):
                yield folder / name
        verify = expect.get("verify") if isinstance(expect, dict) else None
        yield from (folder / name for name in _texts(verify.get("add") if isinstance(verify, dict) else None))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts(
            [each for key, each in value.items() if key not in ("rows", "options", "interface")]
        )
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
