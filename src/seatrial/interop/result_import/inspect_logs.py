"""Read Inspect logs in `.eval` or `.json` format."""

import io
import math
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import zstandard

from seatrial.core.base import Json, digest, with_texts
from seatrial.core.errors import did_you_mean
from seatrial.files.json_text import parse_json
from seatrial.files.scalars import plain, shown
from seatrial.files.text import check_size, input_error, read_bytes
from seatrial.interop.rows import ImportedTrial, ResultFile, validate_row

_WORDS = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_INPUT_TOKENS = ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write")
_UNPACKING_ERRORS = (
    zipfile.BadZipFile,
    zstandard.ZstdError,
    zlib.error,
    struct.error,
    RuntimeError,
    EOFError,
)
_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")
_MAX_UNPACKED_TIMES = 16
"""The unpacked archive may be this many times the size limit of one file.
Samples are read one by one, and their events are dropped."""


def read_eval_archive(path: Path, pick: str | None) -> ResultFile:
    content = read_bytes(path)
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        # A sample that was retried is in the archive twice, and the later copy counts.
        members = {member.filename: member for member in archive.infolist()}
        check_size(path, sum(member.file_size for member in members.values()) // _MAX_UNPACKED_TIMES)

        def read(member: zipfile.ZipInfo) -> Any:
            check_size(path, member.file_size)
            return parse_json(_unpacked(archive, member, content).decode(), path)

        header = read(members.get("header.json") or members["_journal/start.json"])
        samples = (
            read(each)
            for name, each in members.items()
            if name.startswith("samples/") and name.endswith(".json")
        )
        return read_inspect_log(header, samples, path, pick)
    except (*_UNPACKING_ERRORS, KeyError, ValueError) as error:
        raise input_error(path, None, f"This is not a whole Inspect log ({error}). Copy it again.") from None


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo, content: bytes) -> bytes:
    if member.compress_type != _ZSTANDARD:
        with archive.open(member) as file:
            return file.read(member.file_size)
    # zipfile reads Zstandard only from Python 3.14.
    start = (
        member.header_offset
        + _LOCAL_HEADER.size
        + sum(_LOCAL_HEADER.unpack_from(content, member.header_offset))
    )
    packed = content[start : start + member.compress_size]
    data = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True).read(member.file_size)
    if zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile(f"{member.filename} is damaged")
    return data


def read_inspect_log(header: Any, samples: Iterable[Any], path: Path, pick: str | None) -> ResultFile:
    try:
        spec = header["eval"]
        scorers = [each["name"] for each in spec.get("scorers") or []]
        seen: set[str] = set()
        trials = [_trial(sample, path, pick, len(scorers), seen) for sample in samples]
        dataset = spec.get("dataset") or {}
        chosen = len(dataset.get("sample_ids") or ())
        planned = chosen * ((spec.get("config") or {}).get("epochs") or 1)
        finished = header.get("status") == "success" and len(trials) >= planned
        partial = 0 < chosen < (dataset.get("samples") or 0)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise input_error(path, None, f"This is not an Inspect log of a known form ({error!r}).") from None
    if pick and pick not in seen:
        hint = did_you_mean(pick, seen) or f" It has {', '.join(sorted(seen)) or 'none'}."
        raise input_error(path, None, f"The log has no scorer {pick!r}.{hint}")
    trials.sort(key=lambda each: (each.row.case, each.row.repeat))
    return ResultFile("Inspect", trials, finished=finished, partial=partial)


def _trial(sample: Any, path: Path, pick: str | None, scorers: int, seen: set[str]) -> ImportedTrial:
    what = f"sample {sample['id']}, epoch {sample['epoch']}"
    scores = sample.get("scores") or {}
    seen.update(scores)
    chosen = {name: score for name, score in scores.items() if pick in (None, name)}
    values = dict(_values(chosen, path, what))
    attachments = sample.get("attachments") or {}
    usage = list((sample.get("model_usage") or {}).values())
    if not all(any(map(each.get, _INPUT_TOKENS)) for each in usage):
        usage = []  # A server that does not count reports zeros.
    costs = [each.get("total_cost") for each in usage]
    seconds = sample.get("working_time")
    row = {
        "case": sample["id"],
        "repeat": sample["epoch"] - 1,
        **_outcome(sample, values, all_scored=len(chosen) >= (1 if pick else max(scorers, 1))),
        "output": _inline_attachments((sample.get("output") or {}).get("completion", ""), attachments),
        "messages": _inline_attachments(
            [each for each in sample["messages"] if not _is_given(each)], attachments
        )
        or None,
        "latency_ms": seconds and seconds * 1000,
        "cost_usd": sum(costs) if costs and None not in costs else None,
    }
    if usage:
        row["input_tokens"] = sum(each.get(name) or 0 for each in usage for name in _INPUT_TOKENS)
        row["output_tokens"] = sum(each.get("output_tokens") or 0 for each in usage)
    task = sample["input"]
    asked = task if isinstance(task, str) else [[each["role"], each["content"]] for each in task]
    return ImportedTrial(
        validate_row(row, path, what),
        task=digest([plain(asked), sample.get("target"), pick]),
        variables=_inline_attachments(task, attachments) if isinstance(task, str) else None,
    )


def _is_given(message: Any) -> bool:
    """Return whether a reply or tool result was part of the input, and so not produced by the agent."""
    return message.get("source") == "input" and message["role"] in ("assistant", "tool")


def _outcome(sample: Any, values: dict[str, float], *, all_scored: bool) -> dict[str, Json]:
    if sample.get("invalidation"):
        return {"error": "the sample was marked invalid in Inspect"}
    known = {name: value for name, value in values.items() if not math.isnan(value)}
    whole = all_scored and len(known) == len(values) > 0
    if sample.get("error") and not whole:
        return {"error": sample["error"].get("message") or "the sample errored"}
    if not whole and 0 not in known.values():
        return {"error": "a scorer gave no value"}
    reason = "; ".join(f"{name} scored {value:g}" for name, value in known.items() if value < 1)
    passed = False if 0 in known.values() else None  # Otherwise the score decides.
    return {"passed": passed, "score": sum(known.values()) / len(known), "reason": reason}


def _values(scores: dict[str, Any], path: Path, what: str) -> Iterator[tuple[str, float]]:
    """Yield each score from 0 to 1, as Inspect's metrics read it. NaN means "not scored"."""
    for scorer, score in scores.items():
        for key, part in _parts(score["value"]):
            name = f"{scorer}.{key}".removesuffix(".")
            try:
                number = math.nan if part is None else float(_WORDS.get(str(part).lower(), str(part)))
            except ValueError:
                number = math.inf
            if number < 0 or number > 1:
                message = f"{what}: {name} is {shown(part)}, not from 0 to 1. Use --pick to choose a scorer."
                raise input_error(path, None, message)
            yield name, number


def _parts(value: Json) -> Iterable[tuple[object, Json]]:
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list) else [("", value)]


def _inline_attachments(value: Json, attachments: dict[str, str]) -> Json:
    """Replace attachment references with their text. References to images are left as they are."""

    def inlined(said: str) -> str:
        if not said.startswith("attachment://"):
            return said
        text = attachments.get(said.removeprefix("attachment://"), said)
        return said if text.startswith("data:") else text

    return with_texts(value, inlined) if attachments else value
