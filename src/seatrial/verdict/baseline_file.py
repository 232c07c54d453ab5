"""Write and read a baseline file, which lets a CI job with an empty store compare against a run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Json, Record
from seatrial.core.errors import InputError
from seatrial.core.run import RunResults
from seatrial.files.output import replacing
from seatrial.files.text import input_error, read_text

VERSION = 1
PROMOTED = "promoted"
"""The setting of an exported run that says that a person promoted it."""

_REMEDY = "Write it again with `seatrial baseline export`."


class _Header(Record, frozen=True):
    seatrial_baseline: int
    trials: int = 0


def write_baseline(baseline: RunResults, path: Path, *, promoted: bool = False) -> None:
    """One case or trial a line, so that a change reads well in a diff.

    The file is meant to be committed, so it leaves out variables, local paths and reasons, which quote answers.
    """
    if path.is_file() and path.stat().st_size and "seatrial_baseline" not in read_text(path):
        raise input_error(
            path, None, "This file is not a baseline, so it is left alone. Choose another name."
        )
    settings: dict[str, Json] = {PROMOTED: True} if promoted else {}
    if (
        options := baseline.run.settings.get("options")
    ) is not None:  # These show if the gate is loosened later.
        prices = baseline.run.settings.get("prices", {})
        settings |= {"options": {"repeats": options.get("repeats")}, "prices": prices}
    run = replace(
        baseline.run, settings=settings, suite_path=None, agent=replace(baseline.run.agent, entry="")
    )
    content = b'{"seatrial_baseline":%d,"trials":%d,\n"run":%b,\n"cases":%b,\n"results":%b}\n' % (
        VERSION,
        len(baseline.results),
        msgspec.json.encode(run),
        _lines(baseline.cases),
        _lines(replace(result, reason="") for result in baseline.results),
    )
    with replacing(path) as file:
        file.write(content)


def read_baseline(path: Path) -> RunResults:
    try:
        content = read_text(path)
        header = msgspec.json.decode(content, type=_Header)
        if header.seatrial_baseline != VERSION:
            raise input_error(
                path,
                None,
                f"This baseline has format {header.seatrial_baseline}, and this Seatrial reads {VERSION}. "
                "Use the same version of Seatrial to write and to read it.",
            )
        baseline = msgspec.json.decode(content, type=RunResults)
    except (msgspec.DecodeError, RecursionError) as error:
        raise input_error(path, None, f"This is not a whole baseline file ({error}). {_REMEDY}") from error
    if problem := _inconsistency(baseline, header.trials):
        raise input_error(path, None, f"{problem}, as after a bad merge. {_REMEDY}")
    return baseline


def baselines_near(folder: Path) -> Iterator[tuple[Path, RunResults]]:
    """Yield the baseline files in `folder` and the working folder, and in their subfolders named for baselines."""
    for start in dict.fromkeys((folder.resolve(), Path.cwd())):
        for path in sorted((*start.glob("*.json"), *start.glob("*baseline*/*.json"))):
            with suppress(OSError, InputError):
                if path.is_file() and _starts_as_a_baseline(path):
                    yield path, read_baseline(path)


def _starts_as_a_baseline(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"seatrial_baseline"' in file.read(100)


def _inconsistency(baseline: RunResults, trials: int) -> str | None:
    cases = Counter(case.id for case in baseline.cases)
    for case, count in cases.items():
        if count > 1:
            return f"Case {case!r} is listed twice"
    for (case, repeat), count in Counter((each.case, each.repeat) for each in baseline.results).items():
        if case not in cases:
            return f"Case {case!r} has a result but is not listed"
        if count > 1:
            return f"Repeat {repeat} of case {case!r} is there twice"
    if len(baseline.results) != trials:
        return f"It should hold {trials} trials and holds {len(baseline.results)}"
    return None


def _lines(records: Iterable[Record]) -> bytes:
    return b"[\n%b\n]" % b",\n".join(map(msgspec.json.encode, records))
