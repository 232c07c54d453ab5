"""Tell whether the result of a rule's `only_after` call may be a no, where the rule does not say what a yes is."""

import re

from seatrial.core.base import Json
from seatrial.core.matching.names import words_of
from seatrial.core.matching.patterns import spelling
from seatrial.core.trace import ToolCall
from seatrial.scoring.outcomes import readings_of

_ASKS_LEAVE = re.compile(
    r"(?i)approv|confirm|verif|authori[sz]|authent|consent|permi|validat|eligib"
    r"|identi[tf]|log_?in|sign_?in|(?:check|match)_?(?:pin|otp|passw|credential)|kyc"
)
_NO = re.compile(
    r"(?i)\W*+(?!(?:yes|ok|approved|confirmed|verified|valid|success\w*|no (?!match))\b)[^.,;(\n]{0,80}?\b"
    r"(?:pending|awaiting|waiting|denied|rejected|declined|refused|fail(?:ed|ure)|incorrect|wrong|mismatch"
    r"|expired|in(?:valid|eligible)|un(?:verified|authori[sz]ed|confirmed|successful|able)|no(?: match|\s*(?:[.,!]|$))"
    r"|(?:not|cannot|\w+n['’]t)(?: (?:be|been|yet))* "
    r"(?:match|verif|approv|auth|confirm|valid|correct|eligible|allow|permit|grant|found|recogni))"
)
"""A no in a result's first clause. What follows a yes, as in `Verified, 0 failed attempts`, is only detail."""
_YES_FIELD = re.compile(
    r"(?i)(is_?)?(approved|confirmed|verified|authori[sz]ed|authenticated|allowed|granted|valid|eligible|ok|success"
    r"|passed|found|exists|match(?:es|ed)?)"
)
_ONLY_ASKS = re.compile(r"(?i)approv|confirm|consent")
_LOOKS_UP = {"get", "find", "lookup", "look", "search", "fetch", "query", "check", "retrieve", "load"}
_OBSTACLE = (
    r"(?:error|warning|problem|issue|conflict|duplicate|violation|flag|alert|risk|hold|fraud|sanction)s?"
)
_STARTS_AFRESH = {"create", "add", "insert", "register", "new", "open", "write", "save", "book", "schedule"}
_STARTS_AFRESH |= {"escalate", "handoff", "human", "agent", "ask", "reply", "respond", "answer", "search"}
"""Words for calls that may well be made because nothing was found."""
_CONTENTS = ("result", "results", "data", "rows", "items", "records", "matches", "hits", "response", "body")
_ENVELOPE = re.compile(
    r"(?i)ok|success|status(_?code)?|code|message|query|page|per_?page|page_?size|limit|offset|object|url"
    r"|columns|took|has_?more"
)
_NOTHING = re.compile(
    rf"(?i)\W*+(?:(?:none|null|nil|undefined|empty|unknown)?\W*$|(?:found )?(?:no|0|zero) (?!{_OBSTACLE}|fail)"
    r"(?:such|match|results?|rows?|records?|[^.,;\n]{0,40}(?:found|exists?|match))|nothing|unknown \w+"
    r"|[^.,;\n]{0,60}(?:not |n['’]t )(?:be )?(?:found|find|exist))"
)


def may_withhold(permit: ToolCall, governed: str) -> bool:
    """Whether a tool named for verifying said no or found nothing, or one named for looking up found nothing."""
    readings = [*readings_of(permit.result)]
    if _ASKS_LEAVE.search(permit.name):
        # Such a tool may only put the question to someone.
        if _ONLY_ASKS.search(permit.name) and permit.result in (None, "", {}):
            return False
        return any(_withholds(each) or _is_nothing(each) for each in readings)
    words = words_of(permit.name)
    needs_a_find = _LOOKS_UP.intersection(words) and _STARTS_AFRESH.isdisjoint(words_of(governed))
    if not needs_a_find or any(re.fullmatch(_OBSTACLE, each) for each in words):
        return False
    return any(map(_is_nothing, readings))


def _is_nothing(result: Json) -> bool:
    if isinstance(result, list):
        return all(map(_is_nothing, result))
    if isinstance(result, str):
        return bool(_NOTHING.match(result.replace("_", " ")))
    if not (result and isinstance(result, dict)):
        return not result
    if 0 in (result.get("found"), result.get("exists")) or 404 in (
        result.get("status"),
        result.get("status_code"),
    ):
        return True
    contents = [
        each
        for name, each in result.items()
        if not (_ENVELOPE.fullmatch(name) or re.fullmatch(_OBSTACLE, name))
        # A zero or a false is a value like any other, unless it counts what was found.
        and (each != 0 or re.search(r"(?i)(?<!ac)(?<!dis)count|^total$", name))
    ]
    if contents:
        return all(map(_is_nothing, contents))
    return any(result.get(name) and _is_nothing(result[name]) for name in ("status", "message"))


def _withholds(result: Json) -> bool:
    """Whether the result of asking for leave says no, or not yet."""
    if isinstance(result, dict):
        return any(_field_withholds(name, each) for name, each in result.items())
    if isinstance(result, list):
        return bool(result) and all(map(_withholds, result))
    return result is False or (isinstance(result, str) and bool(_NO.match(result.replace("_", " "))))


def _field_withholds(name: str, value: Json) -> bool:
    if _YES_FIELD.fullmatch(name):
        return value == 0 or _withholds(value)  # A database gives false as 0.
    if name in ("status", "status_code", "statusCode") and re.fullmatch(r"[45]\d\d", spelling(value)):
        return True
    return name in ("status", "decision", "state", "outcome", *_CONTENTS) and _withholds(value)
