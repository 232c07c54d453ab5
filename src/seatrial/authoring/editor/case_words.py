"""Say what a case holds in the words of its form, for people who have never seen a suite file."""

import re

from seatrial.core.base import Json, as_text
from seatrial.core.expect import CHECKS

LABELS = {
    "id": "Id",
    "input": "What the user says",
    "expect": "Checks",
    "context": "Data for the agent",
    "tools": "Mock tool",
    "world": "Frozen data",
    "faults": "Injected faults",
    "rubric": "Weights of the score",
    "timeout": "Time limit in seconds",
    "now": "Date and time",
    "turns": "Later turns",
    "workspace": "Files to work on",
    "harbor": "Harbor task",
    "drafted_by": "Drafted by",
    "equals": "Must be exactly",
    "number": "Must state the number",
    "regex": "Must match",
    "not_regex": "Must never match",
    "json_schema": "Must fit the schema",
    "must_complete": "Must not be empty",
    "calls": "Must call",
    "call_order": "Order of these calls",
    "extra_calls": "May make other calls",
    "forbidden_calls": "Must never call",
    "max_steps": "Most steps",
    "max_latency_ms": "Most milliseconds",
    "max_cost_usd": "Most US dollars",
    "scorers": "Scored by code",
    "criteria": "What a good answer does",
    "similar_to": "Must mean the same as",
    "label": "Must give the label",
    "ranking": "Must rank first",
    "state": "Must leave the data",
    "rules": "Rules for calls",
    "needles": "Planted facts",
    "injections": "Planted instructions",
    "min_satisfaction": "Least rating by the user",
    "whole_words": "Whole words only",
    "files": "Must leave the file",
    "unchanged": "Must not change",
    "verify": "Must pass the command",
    "reward": "Least reward",
    "no_personal_data": "Must reveal no personal data",
    "refuses": "Must refuse",
    "judged": "Also judged on",
    **{name: check.form_label for name, check in CHECKS.items() if check.form_label},
}
ORDERS = {"any": "Any order", "in_order": "In this order", "exact": "In this order, and no others"}
_ADVICE = {
    r"Give it an `expect`.*": "Fill in at least one check, such as “Must say” or “Must call”.",
    r"Add `judge: .*": "This suite has no judge.",
    r"\bnot_regex: \['(.*?)'\](?:, in single quotes)?": r"\1 under “Must never match”",
    r"Write a list: \[(.*?)\]\.": r"Give each of \1 a row of its own.",
    r"Write \[(\".*?\")\]\.": r"Put each of \1 on a line of its own.",
    r", or give that case's version": "",
    r" `seatrial [^`]*`[^.]*\.": "",
}


def label_of(key: str) -> str:
    """Name a key of a case, or a path such as `expect.contains` or `context.plan`."""
    name, _, inner = key.removeprefix("expect.").partition(".")
    label = LABELS.get(name) or name.replace("_", " ").capitalize()
    return f"{label}: {inner.replace('.', ', ')}" if inner else label


def in_words(key: str, value: Json) -> str:
    """Write out the value at a key of a case, on as many lines as it needs."""
    name = key.removeprefix("expect.")
    if name == "attachments":
        return "\n".join(map(_attachment, value))
    if name == "turns":
        return "\n".join(filter(None, map(_turn, value)))
    return ORDERS[value] if name == "call_order" else _lines(value)


def described(case: dict[str, Json]) -> list[tuple[str, str]]:
    """Return the label and the words of each value of a case as written."""
    own = {key: value for key, value in case.items() if key != "expect"}
    return [(label_of(key), in_words(key, value)) for key, value in (own | case.get("expect", {})).items()]


def reworded(message: str) -> str:
    """Put a message that was written for a suite file into the form's words."""
    for pattern, words in _ADVICE.items():
        message = re.sub(pattern, words, message)
    return re.sub(r"`([^`]+)`", lambda found: f"“{LABELS.get(found[1], found[1])}”", message)


def _lines(value: Json) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or value in ({}, []):
        return "none"
    if isinstance(value, list):
        return "\n".join(map(_lines, value))
    if not isinstance(value, dict):
        return as_text(value)
    if value.keys() == {"role", "content"}:
        return _entry(as_text(value["role"]).capitalize(), value["content"])
    if value.keys() == {"tool", "args"} and isinstance(value["args"], dict):
        args = ", ".join(f"{name} = {_lines(each)}" for name, each in value["args"].items())
        return f"{value['tool']} with {args}"
    return "\n".join(_entry(name, each) for name, each in value.items())


def _entry(name: str, value: Json) -> str:
    words = _lines(value)
    if "\n" in words or (value and isinstance(value, dict)):
        return f"{name}:\n" + "\n".join(f"    {line}" for line in words.split("\n"))
    return f"{name}: {words}"


def _attachment(value: Json) -> str:
    if isinstance(value, str):
        return value
    return value.get("file") or f"{value.get('name')}, {len(value.get('data', '')) * 3 // 4:,} bytes"


def _turn(value: Json) -> str:
    turn = {"user": value} if isinstance(value, str) else value
    said = [_entry("User", turn["user"])] if "user" in turn else []
    checks = described({"expect": turn.get("expect", {})})
    return "\n".join([*said, *(f"    {label}: {', '.join(words.splitlines())}" for label, words in checks)])
