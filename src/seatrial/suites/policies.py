"""Read the policy files that a judge holds the agent to, and tell which of them are the agent's own."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from seatrial.core.dimension import Dimension
from seatrial.core.errors import InputError
from seatrial.core.judge import Judge
from seatrial.files.project import lies_in
from seatrial.files.survey import Survey
from seatrial.files.text import Place, read_text
from seatrial.files.validate import FieldError
from seatrial.suites.references import require_file

_MOST_BYTES = 200_000
_LARGEST_SOURCE = 2**20
_SOURCE = re.compile(
    r"(?i)\.(?:py|[cm]?[jt]sx?|sh|rb|go|rs|java|kt|cs|php|j2|jinja2?|toml|ya?ml|json|ini|cfg)\Z"
)


def with_policies(judge: Judge, folder: Path, boundary: Path | None) -> tuple[Judge, list[FieldError]]:
    """Return the judge with each policy's text in its dimension, and the problems of those files."""
    errors: list[FieldError] = []

    def read(dimensions: tuple[Dimension, ...], *place: str) -> Iterator[Dimension]:
        for index, each in enumerate(dimensions):
            try:
                yield each.with_policy(_text(folder / each.file, boundary)) if each.file else each
            except (InputError, OSError) as error:
                where: Place = ("judge", *place, "dimensions", index, "file")
                errors.append(FieldError(where, str(error)))

    categories = {
        tag: replace(each, dimensions=each.dimensions and tuple(read(each.dimensions, "categories", tag)))
        for tag, each in judge.categories.items()
    }
    return replace(judge, dimensions=tuple(read(judge.dimensions)), categories=categories), errors


def _text(path: Path, boundary: Path | None) -> str:
    if boundary and not lies_in(boundary, path):
        raise InputError("This file lies outside the project. Move it into the project.")
    require_file(path)
    if path.suffix.lower() in (".pdf", ".doc", ".docx", ".odt", ".rtf"):
        raise InputError(f"{path.name} is not plain text. Save the policy as text or Markdown.")
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(
            f"{path.name} has over {_MOST_BYTES:,} bytes. Keep only the rules that are to be judged."
        )
    if not (text := "\n".join(read_text(path).splitlines()).strip()):
        raise InputError(f"{path.name} is empty, so it checks nothing. Write the policy's rules in it.")
    return text


def policies_to_hide(
    judge: Judge | None, folder: Path, surveys: Sequence[Survey], hidden: Collection[Path]
) -> list[Path]:
    """List the policies that are not the agent's own: nothing in its code names them or their folder."""
    paths = (Path(os.path.realpath(folder / name)) for name in (judge.policy_files if judge else ()))
    unnamed = {path: _mention_of(path) for path in paths if os.path.isfile(path)}
    for source in _sources(surveys, set(hidden)) if unnamed else ():
        with suppress(OSError), source.open("rb") as file:
            content = file.read(_LARGEST_SOURCE)
            unnamed = {
                path: each for path, each in unnamed.items() if path != source and not each.search(content)
            }
        if not unnamed:
            break
    return list(unnamed)


def _sources(surveys: Sequence[Survey], hidden: set[Path]) -> Iterator[Path]:
    for found in surveys:
        for name, file in found.files.items():
            if _SOURCE.search(name) and file.kind != "output":
                path = found.root / name
                if hidden.isdisjoint((path, *path.parents)) and os.path.isfile(path):
                    yield path


def _mention_of(path: Path) -> re.Pattern[bytes]:
    """Match its name, or a path that ends at its folder or leaves the file open, as `"prompts/*.md"` does."""
    name, parent = (re.escape(os.fsencode(each.name)) for each in (path, path.parent))
    return re.compile(rb"""(?<![\w.-])%b(?![\w-])|["'`/]%b(?:/?["'`](?!\s*:)|/[*{$%%])""" % (name, parent))
