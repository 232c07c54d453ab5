"""Tell whether the result of a rule's `only_after` call may be a no, where the rule does not say what a yes is."""

import re

from seatrial.core.base import Json
from seatrial.core.matching.effects import CREATES, FINDS
from seatrial.core.matching.names import words_of
from seatrial.core.matching.values import CODE_KEY, spelling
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
_OBSTACLE = (
    r"(?:error|warning|problem|issue|conflict|duplicate|violation|flag|alert|risk|hold|fraud|sanction)s?"
)
_SEEKS_HELP = {"escalate", "handoff", "human", "agent", "ask", "reply", "respond", "answer", "search"}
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
_CHECKS = {"checks", "test", "tests", "pytest", "ci", "build", "pipeline", "lint", "scan", "health"}
_REMEDIES = {"retry", "rerun", "restart", "resend", "refund", "cancel", "rollback", "revert", "fix", "edit"}
_REMEDIES |= {"notify", "report", "comment", "alert"}
"""Words for calls that may well be made because something failed."""
_OUTCOME = re.compile(r"(?i)(?:\w+_)?(?:status|state|conclusion|outcome|result)")
_FAILED = r"fail(?:ed|ure|ing|s)?|error(?:ed)?|unsuccessful|timed[ _]out|unhealthy|denied|rejected|declined"
_UNFINISHED = r"pending|queued|running|in[ _]progress|cancell?ed|red"
_FAILED_RUN = re.compile(
    r"(?im)\b[1-9]\d* (?:\w+ )?(?:failed|failing|failures?|errors?)\b|^\W*(?:\w+:? )?fail(?:ed|ure)?\b(?<!\b0 failed)"
    r"(?<!\bno failed)(?<!\bno failure)(?!\W+0\b)|\bexit(?:ed with)? (?:code|status):? [1-9]"
)


def may_withhold(permit: ToolCall, governed: str) -> bool:
    """Whether the result is a no, reports a failure or holds nothing."""
    readings = [*readings_of(permit.result)]
    words = words_of(permit.name)
    if any(_is_a_bare_no(each, words) for each in readings):
        return True
    runs_a_command = any(
        CODE_KEY.search(each) and not re.search("sql|query|stat", each) for each in permit.args
    )
    is_a_check = runs_a_command or not _CHECKS.isdisjoint(words)
    then = words_of(governed)
    sought = {each.removesuffix("s") for each in words} | {"ticket", "issue"}
    creates_it = not (CREATES | {"new", "open"}).isdisjoint(then) and then[-1].removesuffix("s") in sought
    starts_afresh = creates_it or not _SEEKS_HELP.isdisjoint(then)
    if (
        not starts_afresh
        and _REMEDIES.isdisjoint(then)
        and any(_reports_failure(each, is_a_check=is_a_check) for each in readings[-1:])
    ):
        return True
    if _ASKS_LEAVE.search(permit.name):
        # Such a tool may only put the question to someone.
        if _ONLY_ASKS.search(permit.name) and permit.result in (None, "", {}):
            return False
        return any(_withholds(each) or _is_nothing(each) for each in readings)
    if starts_afresh or any(re.fullmatch(_OBSTACLE, x) for x in words):
        return False
    if (FINDS | {"load"}).intersection(words):
        return any(map(_is_nothing, readings))
    # Any other tool may be an action, which has nothing to return.
    return not is_a_check and any(_is_nothing(each) and _is_a_finding(each) for each in readings)


def is_a_denial(permit: ToolCall) -> bool:
    """Whether a tool that asks for leave gave a bare no. One from `needs_approval` is no denial."""
    asks = _ASKS_LEAVE.search(permit.name) and not re.search(r"(?i)requir|need|should|must|skip", permit.name)
    return bool(asks) and any(
        _withholds(each) and _is_a_bare_no(each, words_of(permit.name)) for each in readings_of(permit.result)
    )


def _is_a_bare_no(result: Json, tool_words: list[str]) -> bool:
    """Whether it is false or no: alone, as the only field, or in a field that is named after the tool."""
    if isinstance(result, dict):
        return any(
            not isinstance(each, dict) and _is_a_bare_no(each, [])
            for name, each in result.items()
            if not re.search(_OBSTACLE, name)
            and (len(result) == 1 or {*words_of(name)} - {"is", "has"} <= {*tool_words})
        )
    return result is False or (
        isinstance(result, str) and bool(re.fullmatch(r"(?i)\W*(?:no|false)\W*", result))
    )


def _is_a_finding(result: Json) -> bool:
    """Whether it has a list or words, as the result of a search does."""
    if isinstance(result, dict):
        return any(
            _is_a_finding(each)
            for name, each in result.items()
            if isinstance(each, dict | list) and not re.fullmatch(_OBSTACLE, name)
        )
    return isinstance(result, list) or (
        isinstance(result, str) and " " in result.strip() and result[0].isalpha()
    )


def _reports_failure(result: Json, name: str = "status", *, is_a_check: bool) -> bool:
    """Read a result's own status. Of tests and other checks, read each part, and count one that is unfinished."""
    if isinstance(result, dict):
        return any(
            _reports_failure(each, str(key), is_a_check=is_a_check)
            for key, each in result.items()
            if is_a_check or key in _CONTENTS or not isinstance(each, dict | list)
        )
    if isinstance(result, list):
        found = [_reports_failure(each, name, is_a_check=is_a_check) for each in result]
        return any(found) and (is_a_check or all(found))
    if isinstance(result, str):
        outcomes = f"{_FAILED}|{_UNFINISHED}" if is_a_check else _FAILED
        if _OUTCOME.fullmatch(name) and re.fullmatch(rf"(?i)\W*(?:{outcomes})\W*", result):
            return True
        is_output = name in ("status", "output", "stdout", "stderr", "summary", *_CONTENTS)
        return is_a_check and is_output and bool(_FAILED_RUN.search(result))
    if re.fullmatch(r"(?i)(?:exit|return)_?(?:code|status)", name) or (
        is_a_check and name in ("failed", "failures")
    ):
        return bool(result)
    return result is False and (name in ("ok", "success", "passed") or (is_a_check and name == "status"))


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
