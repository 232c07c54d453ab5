"""A baseline as one file, for a CI job whose store is empty."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Record
from seatrial.core.errors import InputError, Problem
from seatrial.core.run import RunResults

VERSION = 1

_REMEDY = "Write it again with `seatrial baseline export`."


class _Header(Record, frozen=True):
    seatrial_baseline: int
    trials: int = 0


def write_baseline(baseline: RunResults, path: Path) -> None:
    """One case or trial a line, so that a change reads well in a diff.

    The file is meant to be committed, so it leaves out settings, local paths and anything the agent said.
    """
    run = replace(baseline.run, settings={}, suite_path=None, agent=replace(baseline.run.agent, entry=""))
    content = b'{"seatrial_baseline":%d,"trials":%d,\n"run":%b,\n"cases":%b,\n"results":%b}\n' % (
        VERSION,
        len(baseline.results),
        msgspec.json.encode(run),
        _lines(baseline.cases),
        _lines(replace(result, reason="") for result in baseline.results),
    )
    unfinished = path.parent / f".{path.name}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            unfinished.write_bytes(content)
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(Problem(f"cannot write the baseline: {error.strerror}.", str(path))) from error


def read_baseline(path: Path) -> RunResults:
    try:
        content = path.read_text(encoding="utf-8-sig")
        header = msgspec.json.decode(content, type=_Header)
        if header.seatrial_baseline != VERSION:
            raise _refusal(
                path,
                f"this baseline has format {header.seatrial_baseline}, and this Seatrial reads {VERSION}. "
                "Use the same version of Seatrial to write and to read it.",
            )
        baseline = msgspec.json.decode(content, type=RunResults)
    except OSError as error:
        raise _refusal(path, f"cannot read the baseline: {error.strerror}. {_REMEDY}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _refusal(path, f"this is not a whole baseline file ({error}). {_REMEDY}") from error
    if fault := _inconsistency(baseline, header.trials):
        raise _refusal(path, f"{fault}, as after a bad merge. {_REMEDY}")
    return baseline


def _inconsistency(baseline: RunResults, trials: int) -> str | None:
    cases = Counter(case.id for case in baseline.cases)
    for case, count in cases.items():
        if count > 1:
            return f"case {case!r} is listed twice"
    for (case, repeat), count in Counter((each.case, each.repeat) for each in baseline.results).items():
        if case not in cases:
            return f"case {case!r} has a result but is not listed"
        if count > 1:
            return f"repeat {repeat} of case {case!r} is there twice"
    if len(baseline.results) != trials:
        return f"it should hold {trials} trials and holds {len(baseline.results)}"
    return None


def _lines(records: Iterable[Record]) -> bytes:
    return b"[\n%b\n]" % b",\n".join(map(msgspec.json.encode, records))


def _refusal(path: Path, message: str) -> InputError:
    return InputError(Problem(message, str(path)))
