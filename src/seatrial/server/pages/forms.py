"""What the routes of all forms share: each form's key, the version that its user saw, and the field at fault."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.requests import HTTPConnection

from seatrial.core.base import digest
from seatrial.core.errors import Conflict, InputError, Problem

_FORM = re.compile(r'<form\b[^>]*\bmethod="post"[^>]*>')


class FieldProblem(Problem, frozen=True, kw_only=True):
    """A problem that is shown at a form's field."""

    field: str


def with_keys(html: str) -> str:
    """Give each POST form in a page the key that `Resending` reads. Users' text is escaped, so it holds no tag."""

    def keyed(tag: re.Match[str]) -> str:
        # The browser must not restore typed text on Back, since it leaves hidden values out. forms.js does both.
        key = f'<input type="hidden" name="form_key" value="{secrets.token_hex(12)}">'
        return f'{tag[0][:-1]} autocomplete="off">{key}'

    return _FORM.sub(keyed, html)


def is_from_script(connection: HTTPConnection) -> bool:
    """Return whether forms.js sent the request. It stays on its page, so it needs answers as JSON."""
    return "seatrial-form" in connection.headers


@contextmanager
def about(field: str) -> Iterator[None]:
    """Show any `InputError` that the block raises at the form's field of this name."""
    try:
        yield
    except InputError as error:
        error.problems = tuple(FieldProblem(each.message, field=field) for each in error.problems)
        raise


def require_seen(version: str, current: object, what: str) -> None:
    """Raise `Conflict` unless `version` is `digest(current)`, which the page put in its form."""
    if version != digest(current):
        raise Conflict(
            f"{what} has changed since this page was opened, so nothing was done. Reload the page."
        )
