"""Keep a job's comments on a pull request up to date, and read the comments of others."""

import json
from collections.abc import Iterator
from http.client import HTTPException
from itertools import count
from typing import Literal, NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from seatrial.core.base import Json
from seatrial.core.errors import PlatformError

_PAGE = 100
_SECONDS = 30


class PullRequest(NamedTuple):
    repository: str
    """The repository's URL in GitHub's API."""
    number: int
    token: str

    def upsert_comment(self, marker: str, text: str) -> None:
        """Replace the comment that starts with `marker`, or add one. Raises `PlatformError`."""
        body = {"body": f"{marker}\n{text}"}
        for comment in self.comments():
            if _is_ours(comment, marker):
                self._call("PATCH", f"issues/comments/{comment['id']}", body)
                return
        self._call("POST", f"issues/{self.number}/comments", body)

    def replace_line_comments(self, marker: str, comments: list[dict[str, Json]]) -> None:
        """Make these the only comments on the diff that start with `marker`. One that is there already stays."""
        wanted = [each | {"body": f"{marker}\n{each['body']}"} for each in comments]
        for old in [each for each in self.comments("pulls") if _is_ours(each, marker)]:
            same = (
                each
                for each in wanted
                if all(each.get(key) == old.get(key) for key in ("body", "path", "line"))
            )
            if kept := next(same, None):
                wanted.remove(kept)
            else:
                self._call("DELETE", f"pulls/comments/{old['id']}", missing={})
        for each in wanted:
            self._call("POST", f"pulls/{self.number}/comments", each)

    def may_write(self, login: str) -> bool:
        """Return whether a user has write access. A comment's `author_association` does not show that."""
        found = self._call("GET", f"collaborators/{quote(login, safe='')}/permission", missing={})
        # GitHub reports the maintain role as write, and triage as read.
        return found.get("permission") in ("admin", "write")

    def comments(self, kind: Literal["issues", "pulls"] = "issues") -> Iterator[Json]:
        """Yield the pull request's comments, oldest first. Those under `pulls` are on its diff."""
        for page in count(1):
            comments = self._call("GET", f"{kind}/{self.number}/comments?per_page={_PAGE}&page={page}")
            yield from comments
            if len(comments) < _PAGE:
                return

    def _call(self, method: str, path: str, body: Json = None, missing: Json = None) -> Json:
        headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
        request = Request(
            f"{self.repository}/{path}", body and json.dumps(body).encode(), headers, method=method
        )
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            with urlopen(request, timeout=_SECONDS) as response:
                return None if method == "DELETE" else json.load(response)
        except (OSError, HTTPException, ValueError) as error:
            if missing is not None and isinstance(error, HTTPError) and error.code == 404:
                return missing
            failed = "answer" if method == "GET" else "take the comment"
            raise PlatformError(f"GitHub did not {failed} ({error}).") from None


def _is_ours(comment: Json, marker: str) -> bool:
    """Anyone can type the marker, and could then edit the verdict."""
    return (comment["user"] or {}).get("type") == "Bot" and (comment.get("body") or "").startswith(marker)
