"""Read transcripts from plain text and WebVTT files."""

import html
import itertools
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import webvtt
from webvtt.errors import MalformedCaptionError, MalformedFileError

from seatrial.core.base import digest
from seatrial.crm.readers.cells import people_in, to_datetime
from seatrial.crm.records import SourcedRecord, TranscriptRecord
from seatrial.files.text import input_error, read_text

_HEADER = re.compile(r"\s*(title|date|participants|attendees)\s*:(.*)", re.IGNORECASE)
_DATE_IN_NAME = re.compile(
    r"(?:GMT)?(?<!\d)((?:19|20)\d\d)[-_]?(\d\d)[-_]?(\d\d)(?:[-_ T](\d\d)[-_.]?(\d\d)(?:[-_.]?\d\d)?)?(?!\d)"
)
_SPEAKER = re.compile(r"([^:\d]{1,60}): ")


def read_transcript(path: Path, day_first: bool | None) -> Iterator[SourcedRecord]:
    text = read_text(path).strip()
    header, lines = _from_vtt(text, path) if path.suffix.lower() == ".vtt" else _from_text(text)
    if not lines:
        raise input_error(path, None, "This transcript is empty. Export it again, or leave it out.")
    facts = {found[1].lower(): found[2].strip() for line in header if (found := _HEADER.match(line))}
    try:
        at = to_datetime(facts["date"], day_first) if "date" in facts else _date_in_name(path)
    except ValueError as error:
        raise input_error(path, None, str(error)) from None
    title = facts.get("title") or " ".join(re.split(r"[-_\s]+", _DATE_IN_NAME.sub("", path.stem))).strip()
    people = people_in(facts.get("participants") or facts.get("attendees", ""))
    record = TranscriptRecord(at, title, "\n".join(lines), people)
    yield SourcedRecord(record, f"transcripts:{digest([at, title, path.stem])}", str(path))


def _date_in_name(path: Path) -> datetime:
    if not (found := _DATE_IN_NAME.search(path.stem)):
        raise ValueError(
            "This transcript has no date. Start the file's name with one, as in 2026-01-31-renewal, or give "
            "the file a first line `Date: 2026-01-31` (in VTT, a NOTE)."
        )
    return to_datetime("{}-{}-{}T{}:{}".format(*found.groups("00")))


def _from_text(text: str) -> tuple[list[str], list[str]]:
    lines = [" ".join(line.split()) for line in text.split("\n") if line.strip()]
    header = list(itertools.takewhile(_HEADER.match, lines))
    return header, lines[len(header) :]


def _from_vtt(text: str, path: Path) -> tuple[list[str], list[str]]:
    try:
        captions = webvtt.from_string(text)
    except (MalformedFileError, MalformedCaptionError) as error:
        raise input_error(path, None, f"This is not WebVTT ({error}). Export it again.") from None
    if len(captions) != (cues := len(re.findall(r"^[\d:., ]+-->", text, re.MULTILINE))):
        raise input_error(path, None, f"Only {len(captions)} of {cues} cues can be read. Export it again.")
    turns: list[list[str]] = []
    last_speaker = ""
    for caption in captions.captions:
        said = " ".join(html.unescape(caption.text).split())
        named = _SPEAKER.match(said)
        speaker = html.unescape(caption.voice or "") or (named[1] if named else "")
        said = said.removeprefix(f"{speaker}: ")
        # Cues cut sentences apart, so one speaker's cues make one turn.
        if speaker and speaker == last_speaker:
            turns[-1].append(said)
        elif said:
            turns.append([f"{speaker}:", said] if speaker else [said])
            last_speaker = speaker
    header = "\n".join([*captions.metadata, *captions.header_comments]).splitlines()
    return header, [" ".join(turn) for turn in turns]
