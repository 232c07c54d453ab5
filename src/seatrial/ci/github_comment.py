"""Keep one comment on a pull request up to date, and read the comments of others."""

import json
from collections.abc import Iterator
from http.client import HTTPException
from itertools import count
from typing import NamedTuple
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
            # Anyone can type the marker, and could then edit the verdict.
            by_a_bot = (comment["user"] or {}).get("type") == "Bot"
            if by_a_bot and (comment.get("body") or "").startswith(marker):
                self._call("PATCH", f"issues/comments/{comment['id']}", body)
                return
        self._call("POST", f"issues/{self.number}/comments", body)

    def may_write(self, login: str) -> bool:
        """Return whether a user has write access. A comment's `author_association` does not show that."""
        found = self._call("GET", f"collaborators/{quote(login, safe='')}/permission", missing={})
        # GitHub reports the maintain role as write, and triage as read.
        return found.get("permission") in ("admin", "write")

    def comments(self) -> Iterator[Json]:
        """Yield the pull request's comments, oldest first."""
        for page in count(1):
            comments = self._call("GET", f"issues/{self.number}/comments?per_page={_PAGE}&page={page}")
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
                return json.load(response)
        except (OSError, HTTPException, ValueError) as error:
            if missing is not None and isinstance(error, HTTPError) and error.code == 404:
                return missing
            failed = "answer" if method == "GET" else "take the comment"
            raise PlatformError(f"GitHub did not {failed} ({error}).") from None
