"""Verify and parse push webhooks, and post commit statuses, for GitHub and GitLab."""

import base64
import hmac
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple
from urllib.parse import parse_qs, quote

import msgspec

from seatrial.core.errors import InputError
from seatrial.report.format import printable
from seatrial.server.automation import webhooks
from seatrial.server.automation.settings import Repository, secret
from seatrial.server.automation.webhooks import Refused, post_json

COMMIT = r"\A[0-9a-f]{40}\Z"
BRANCHES = "refs/heads/"

State = Literal["pending", "success", "failure", "error"]

_LONGEST_DESCRIPTION = 140
_GITLAB_STATES = {"pending": "running", "success": "success", "failure": "failed", "error": "failed"}


class _Host(NamedTuple):
    site: str
    api: str
    git_user: str
    pull_requests: str


_HOSTS = {
    "github": _Host("https://github.com", "https://api.github.com", "x-access-token", "refs/pull"),
    "gitlab": _Host("https://gitlab.com", "https://gitlab.com/api/v4", "oauth2", "refs/merge-requests"),
}


class _Named(msgspec.Struct):
    full_name: str = ""
    path_with_namespace: str = ""


class Push(msgspec.Struct):
    """The fields that are read from a push payload. URLs in the payload are never used."""

    ref: str
    before: str
    after: str
    repository: _Named = msgspec.field(default_factory=_Named)
    project: _Named = msgspec.field(default_factory=_Named)


def git_url(repository: Repository) -> str:
    return repository.url or f"{_HOSTS[repository.host].site}/{repository.name}.git"


def git_login(repository: Repository) -> str:
    return base64.b64encode(
        f"{_HOSTS[repository.host].git_user}:{secret(repository.token_env)}".encode()
    ).decode()


def pull_request_ref(repository: Repository, number: int) -> str:
    return f"{_HOSTS[repository.host].pull_requests}/{number}/head"


def has_valid_signature(repository: Repository, headers: Mapping[str, str], body: bytes) -> bool:
    key = secret(repository.secret_env)
    if repository.host == "github":
        expected = f"sha256={hmac.digest(key.encode(), body, 'sha256').hex()}"
        given = [headers.get("x-hub-signature-256", "")]
    elif key.startswith(webhooks.PREFIX):
        expected = webhooks.signature(
            key, headers.get("webhook-id", ""), headers.get("webhook-timestamp", ""), body
        )
        given = headers.get("webhook-signature", "").split()
    else:
        expected, given = key, [headers.get("x-gitlab-token", "")]
    return bool(key) and any(hmac.compare_digest(expected.encode(), each.encode()) for each in given)


def read_push(repository: Repository, headers: Mapping[str, str], body: bytes) -> Push | str:
    """Parse a push to a branch of this repository, or return the reason for ignoring the event."""
    if headers.get(f"x-{repository.host}-event") not in ("push", "Push Hook"):
        return "Only pushes are evaluated. A fork's commit runs when an editor asks for it."
    try:
        is_form = headers.get("content-type", "").startswith("application/x-www-form-urlencoded")
        push = msgspec.json.decode(
            parse_qs(body.decode()).get("payload", [""])[0] if is_form else body, type=Push
        )
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"This is not the payload of a push: {error}.") from None
    if not (re.match(COMMIT, push.after) and re.match(COMMIT, push.before)):
        raise InputError("`before` and `after` must be the full ids of commits.")
    if (
        push.project.path_with_namespace or push.repository.full_name
    ).casefold() != repository.name.casefold():
        return f"This push is not to {repository.name}."
    if not push.ref.startswith(BRANCHES) or not push.after.strip("0"):
        return "Tags and deleted branches are not evaluated."
    return push


def post_status(
    repository: Repository, commit: str, suite_file: str, state: State, text: str, link: str | None
) -> None:
    api = (repository.api or _HOSTS[repository.host].api).rstrip("/")
    # GitHub refuses a description with a character of four bytes.
    description = printable(re.sub("[^\0-\uffff]", "?", text), _LONGEST_DESCRIPTION)[:_LONGEST_DESCRIPTION]
    body = {"description": description} | ({"target_url": link} if link else {})
    if repository.host == "github":
        url = f"{api}/repos/{repository.name}/statuses/{commit}"
        body |= {"state": state, "context": f"seatrial/{suite_file}"}
    else:
        url = f"{api}/projects/{quote(repository.name, safe='')}/statuses/{commit}"
        body |= {"state": _GITLAB_STATES[state], "name": f"seatrial/{suite_file}"}
    login = {"Authorization": f"Bearer {secret(repository.token_env)}"}
    try:
        post_json(f"The API of {repository.name}", url, msgspec.json.encode(body), login)
    except Refused as refusal:
        # GitLab answers so if the commit is running already.
        if not (refusal.status == 400 and body["state"] == "running"):
            raise
