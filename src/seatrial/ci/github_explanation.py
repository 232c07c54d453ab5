"""Put what `explain` found into a pull request's comment, and on the lines that it names."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from seatrial.ci.github_comment import PullRequest
from seatrial.core.base import Json
from seatrial.explain.explanation import Culprit, Explanation
from seatrial.report.markdown import literal
from seatrial.runner.git.repository import git

_MOST_CULPRITS = 10
_MOST_BYTES = 4000
"""The report may take 60,000 of a comment's 65,536."""


def explanation_markdown(explanation: Explanation) -> str:
    sections = [
        literal(explanation.summary),
        *(f"{literal(each.place)}\n\n{_finding(explanation, each)}" for each in explanation.culprits),
        *map(literal, explanation.closing_lines()),
    ]
    text = "\n### Which lines did it\n"
    for section in sections:
        if len(f"{text}{section}".encode()) > _MOST_BYTES:
            return f"{text}\nCut to fit. The job's log has the rest.\n"
        text += f"\n{section}\n"
    return text


def comment_on_lines(
    pull_request: PullRequest, marker: str, explanation: Explanation | None, folder: Path, head: str
) -> None:
    """Leave a comment on each culprit, in place of this job's earlier ones. Raises `PlatformError`."""
    pull_request.replace_line_comments(
        marker, list(_comments(explanation, folder, head)) if explanation else []
    )


def _comments(explanation: Explanation, folder: Path, head: str) -> Iterator[dict[str, Json]]:
    """The job may have checked out a merge with the target, whose line numbers are not the pull request's."""
    base = (git(folder, "merge-base", "--end-of-options", explanation.commit, head) or "").strip()
    for culprit in explanation.culprits[:_MOST_CULPRITS]:
        if culprit.line:
            side, line = "RIGHT", _same_line(folder, culprit.file, culprit.line, "HEAD", head)
        elif culprit.old_line and culprit.old_file:
            side, line = (
                "LEFT",
                _same_line(folder, culprit.old_file, culprit.old_line, explanation.commit, base),
            )
        else:
            side, line = "", None
        place = {"line": line, "side": side} if line else {"subject_type": "file"}
        body = f"**Seatrial traced a regression to this change.**\n\n{_finding(explanation, culprit)}\n"
        yield {"body": body, "commit_id": head, "path": culprit.file, **place}


def _finding(explanation: Explanation, culprit: Culprit) -> str:
    lines = "\n".join(culprit.as_diff())
    fence = "`" * max([3, *(len(each) + 1 for each in re.findall("`+", lines))])
    quoted = f"{fence}diff\n{lines}\n{fence}\n\n" if lines else ""
    return quoted + " ".join(map(literal, explanation.evidence_for(culprit)))


def _same_line(folder: Path, file: str, line: int, commit: str, other: str) -> int | None:
    """Return the number that a line of one commit has in another, if it is there."""
    here, there = (
        (git(folder, "cat-file", "blob", "--end-of-options", f"{each}:{file}") or "").split("\n")
        for each in (commit, other)
    )
    blocks = SequenceMatcher(None, here, there).get_matching_blocks()
    return next((line - start + moved for start, moved, size in blocks if start < line <= start + size), None)
