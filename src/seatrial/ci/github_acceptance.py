"""Let a maintainer accept a review with a comment on the pull request, since a job keeps no store.

The comment itself says what it accepts: a key for the head commit and all that was gated, and the kinds of reason.
So nothing that the job wrote earlier has to be trusted, and a new push changes the key.
"""

import re
from datetime import datetime

from msgspec.structs import replace

from seatrial.analysis.acceptance import accepted, covers, kinds_of, lost_evidence, why_not_acceptable
from seatrial.ci.github_comment import PullRequest
from seatrial.core.errors import PlatformError
from seatrial.core.evaluation import Evaluation
from seatrial.core.verdict import Acceptance
from seatrial.verdict.evaluate import LONGEST_REASON

_PLACEHOLDER = "REASON"
_COMMAND = re.compile(r"/seatrial accept +(?P<key>\S+) +(?P<kinds>\S+)(?P<reason>.*)", re.DOTALL)


def with_acceptance(evaluation: Evaluation, key: str, pull_request: PullRequest) -> Evaluation:
    """Return a review as a ship if a maintainer's comment covers it. A note says why a comment did not count."""
    if not _acceptable(evaluation):
        return evaluation
    refusals = []
    try:
        for comment in reversed(list(pull_request.comments())):
            command = _COMMAND.fullmatch((comment.get("body") or "").strip())
            if not command or (user := comment["user"] or {}).get("type") != "User":
                continue
            login, reason = user["login"], command["reason"].strip()[:LONGEST_REASON]
            if command["key"] != key:
                why = "it is for another commit, suite or gate"
            elif not covers(set(command["kinds"].split(",")), evaluation.verdict):
                why = "this review has a new kind of reason"
            elif reason in ("", _PLACEHOLDER):
                why = "it gives no reason"
            elif comment["updated_at"] != comment["created_at"]:
                why = "it was edited, perhaps by someone else"
            elif not pull_request.may_write(login):
                why = "that needs write access to the repository"
            else:
                at = datetime.fromisoformat(comment["created_at"])
                return accepted(evaluation, Acceptance(login, at, reason, None, (), True))
            refusals.append(f"The acceptance by {login} does not count, as {why}.")
    except PlatformError as error:
        refusals.insert(0, f"No acceptance could be checked. {error}")
    notes = (*evaluation.verdict.notes, *list(dict.fromkeys(refusals))[:3])
    return replace(evaluation, verdict=replace(evaluation.verdict, notes=notes))


def how_to_accept(evaluation: Evaluation, key: str) -> str:
    """Return the Markdown that ends the report of a review. It is empty for any other verdict."""
    if evaluation.verdict.decision != "review" or evaluation.verdict.is_partial:
        return ""
    if not _acceptable(evaluation):
        return "\nThis run lacks evidence, so no comment can accept it. Settle that, and re-run the job.\n"
    kinds = ",".join(sorted(kinds_of(evaluation.verdict)))
    return (
        "\nTo ship it as it is, someone with write access posts this as a new comment, with their reason in "
        f"place of {_PLACEHOLDER}, and then re-runs this job. A new push ends the acceptance.\n\n"
        f"```text\n/seatrial accept {key} {kinds} {_PLACEHOLDER}\n```\n"
    )


def _acceptable(evaluation: Evaluation) -> bool:
    """The job that reads the comment is always a retry. A selection is the workflow's own, and is in the key."""
    return not why_not_acceptable(evaluation.verdict) and not lost_evidence(evaluation.verdict)
