"""Checks of the workspace: what its files hold, which of them changed, and what the verifier found."""

import re
from collections.abc import Iterator
from contextlib import suppress

from seatrial.core.matching.dead_phrases import pattern_meant_by
from seatrial.core.matching.text import RunawayRegexError, regex_finds
from seatrial.core.score import Score
from seatrial.core.text import brief, brief_pair, some_of
from seatrial.core.workspace import FileCheck, FileState, WorkspaceRecord, bare
from seatrial.providers.secrets import REDACTED
from seatrial.scoring.checks import Subject, scores
from seatrial.scoring.scores import decided, errored

_NO_RECORD = "the trace has no record of a workspace"
_NOT_TEXT = {
    "binary": "not UTF-8 text",
    "link": "a symbolic link",
    "folder": "a folder",
    "special": "not a file",
}
_WILDCARD = re.compile(
    r"(?<=\w\()(?:\*|\.\.\.|…)(?=\)|$)|(?<=[\w.=:-])\*$|(?<=\w[_-])\*|^\*(?=[@.]\w|\w.*\*$)"
)
"""Where a star is hardly code. It is in `import *`, `*args`, `a * b` and `"*"`."""
_LITERAL_STAR = re.compile(r"(?i)\bcount\(\*\)|^(?:import|use) .*\*;?$|\b(?:char|void|int|float|double)\*$")


@scores("files")
def files(subject: Subject) -> Iterator[Score]:
    for path, wanted in subject.expect.files.items():
        yield _file_score(path, wanted, subject.trace.workspace)


def _file_score(path: str, wanted: FileCheck, record: WorkspaceRecord | None) -> Score:
    check = f"files[{path}]"
    if record is None:
        return errored(check, f"{path} cannot be checked: {_NO_RECORD}")
    if (state := record.files.get(path.removesuffix("/"))) is None:
        why = record.doubt or "the trace does not hold it. Run the suite again"
        return errored(check, f"{path} cannot be checked: {why}")
    if state.kind == "large" and wanted.reads_text:
        return errored(check, f"{path} is too large to keep in the trace. Check it with `verify`")
    try:
        failure = _file_failure(path, wanted, state)
        if not failure and (
            slip := next((each for each in wanted.excludes if _finds_as_pattern(each, state.text)), None)
        ):
            return errored(
                check,
                f"`excludes` takes {brief(slip)} as plain text, and {path} has it as a pattern, a list or in another "
                "style. List each text apart, as the file would have it and without wildcards, or for this very "
                f"text write regex: ['(?s)^(?!.*{re.escape(slip)})']",
            )
    except RunawayRegexError as error:
        return errored(check, str(error))
    if not failure and wanted.excludes and REDACTED in state.text:
        return errored(check, f"a secret was redacted from {path}, so `excludes` cannot be checked")
    return decided(check, failure)


def _finds_as_pattern(excluded: str, text: str) -> bool:
    """Code may hold `a|b` or a regular expression, so such a text is doubted only where its reading decides."""
    if re.fullmatch(r"[^|\s][^|]*(?<! )(?:\|[^|\s][^|]*)+", excluded):
        return any(each in text for each in excluded.split("|"))
    if re.fullmatch(r"[A-Z]{3,}(?:(?:, ?| or |/)[A-Z]{3,})+", excluded):
        return any(re.search(rf"\b{each}\b", text) for each in re.findall("[A-Z]+", excluded))
    if re.search("[:=\"']", excluded) and _in_one_style(excluded) in _in_one_style(text):
        return True
    if re.fullmatch(r"[^\W\d_]+(?: [^\W\d_]+)+", excluded) and excluded.casefold() in text.casefold():
        return True
    if _LITERAL_STAR.search(excluded):
        return False
    first, *rest = map(re.escape, _WILDCARD.split(excluded))
    start = r"\b" if excluded[:1].isalnum() else ""
    if rest and regex_finds("(?s)" + start + ".*?".join([first, *rest]).removeprefix(".*?"), text):
        return True
    is_regex = pattern_meant_by(excluded) == excluded or re.search(r"\\[(.\[]|\(\.[*+]", excluded)
    with suppress(ValueError):
        return bool(is_regex) and regex_finds(excluded, text)
    return False


def _has_whole(text: str, wanted: str) -> bool:
    """Whether it is there other than as part of a longer number, as `= 60` is in `= 600`."""
    start = r"(?<!\d)" if wanted[:1].isdecimal() else ""
    zeros = "0*" if re.search(r"\.\d+\Z", wanted) else ""
    end = rf"{zeros}(?!\d)" if wanted[-1:].isdecimal() else ""
    return wanted in text and bool(re.search(f"{start}{re.escape(wanted)}{end}", text))


def _in_one_style(code: str) -> str:
    """Remove what a formatter may change: the kind of quote, spaces around a sign, and the case of a constant."""
    code = re.sub(r" ?([:=,]) ?", r"\1", re.sub(r"[ \t]+", " ", code.replace("'", '"')))
    code = re.sub(r'"(\w+)":', r"\1:", code)
    return re.sub(r"(?i)\b(?:true|false)\b", lambda each: each[0].lower(), code)


def _file_failure(path: str, wanted: FileCheck, state: FileState) -> str | None:
    if state.kind == "link" and not state.text:
        return f"{path} lies behind a symbolic link, which is not followed"
    if wanted.absent:
        return None if state.kind == "absent" else f"expected no {path}, but it exists"
    if state.kind == "absent":
        return f"expected the file {path}, but there is none"
    if not wanted.reads_text:
        return None
    if state.kind != "text":
        return f"expected text in {path}, but it is {_NOT_TEXT[state.kind]}"
    text = state.text.replace("\r\n", "\n")
    problems = [f"lacks {brief(each)}" for each in wanted.contains if not _has_whole(text, each)]
    problems += [f"holds {brief(each)}" for each in wanted.excludes if each in text]
    problems += [f"has no match for {brief(each)}" for each in wanted.regex if not regex_finds(each, text)]
    if wanted.equals is not None and text.rstrip() != wanted.equals.rstrip():
        problems.append("should be {} but is {}".format(*brief_pair(wanted.equals, text)))
    return f"{path} {' and '.join(problems)}" if problems else None


@scores("unchanged")
def unchanged(subject: Subject) -> Iterator[Score]:
    record = subject.trace.workspace
    for glob in subject.expect.unchanged:
        check = f"unchanged[{glob}]"
        if record is None:
            yield errored(check, f"{glob} cannot be checked: {_NO_RECORD}")
        elif broken := [f"{each.kind} {each.path}" for each in record.changes if each.is_under(glob)]:
            yield decided(check, f"{bare(glob)} must stay unchanged, but the agent {some_of(broken)}")
        elif record.doubt or (record.omitted and glob not in record.searched):
            why = record.doubt or f"the trace omits {record.omitted:,} changes. Run the suite again"
            yield errored(check, f"{glob} cannot be checked: {why}")
        else:
            yield decided(check, None)


@scores("verify")
def verify(subject: Subject) -> Iterator[Score]:
    result = subject.trace.verification
    if result is None:
        yield errored("verify", "the trace has no result of this verifier. Run the suite again")
    else:
        value = None if result.status == "errored" else float(result.status == "passed")
        yield Score("verify", subject.dimension, result.status, value, result.reason, result.rewards or None)
