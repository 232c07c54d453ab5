"""Create and check access tokens and browser sign-ins. Only hashes of their secrets are stored."""

import hashlib
import secrets
from datetime import UTC, datetime, timedelta
from typing import Literal

import sqlalchemy as sa

from seatrial.core.base import Record
from seatrial.core.errors import Conflict, InputError, NotFound
from seatrial.store import codec
from seatrial.store.database import Database
from seatrial.store.schema import sign_ins, tokens

Role = Literal["viewer", "editor", "admin"]

SIGN_IN_LASTS = timedelta(days=7)
_LONGEST_NAME = 100


class Token(Record, frozen=True):
    team: str
    name: str
    """The person or system that it belongs to. Labels and edits are recorded under this name."""
    role: Role
    created_at: datetime
    expires_at: datetime | None

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= datetime.now(UTC)


class NewToken(Record, frozen=True):
    token: Token
    secret: str
    """Shown only once."""


def create(db: Database, name: str, role: Role, days: int | None = None) -> NewToken:
    """Create a token for the database's team. It expires after `days`, if given."""
    if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
        raise InputError(f"Name the token with 1 to {_LONGEST_NAME} printable characters, such as `ci`.")
    now, secret = datetime.now(UTC), f"seatrial_{secrets.token_urlsafe(32)}"
    token = Token(db.team, name, role, now, now + timedelta(days) if days else None)
    values = {"digest": _hashed(secret), "team": db.team, "name": name, "body": codec.encode(token)}
    with db.write() as connection:
        insert = db.insert(tokens).on_conflict_do_nothing().returning(tokens.c.name)
        if connection.scalar(insert, values) is None:
            raise Conflict(f"Team {db.team!r} has a token named {name!r}. Revoke it, or use another name.")
    return NewToken(token, secret)


def of_team(db: Database) -> list[Token]:
    query = sa.select(tokens.c.body).filter_by(team=db.team).order_by(tokens.c.name)
    with db.once() as connection:
        return [codec.decode(body, Token) for body in connection.scalars(query)]


def revoke(db: Database, name: str) -> None:
    """Delete a token, and every browser sign-in that was made with it."""
    with db.write() as connection:
        if not connection.execute(tokens.delete().filter_by(team=db.team, name=name)).rowcount:
            raise NotFound(f"Team {db.team!r} has no token named {name!r}. `seatrial token list` lists them.")


def by_secret(db: Database, secret: str) -> Token | None:
    """Return the unexpired token with this secret, whichever team it belongs to."""
    return _valid(db, sa.select(tokens.c.body).filter_by(digest=_hashed(secret)))


def sign_in(db: Database, secret: str) -> str | None:
    """Return a new secret for a cookie, so that the browser need not keep the token. None if the token is invalid."""
    if by_secret(db, secret) is None:
        return None
    now, cookie = datetime.now(UTC), secrets.token_urlsafe(32)
    values = {"digest": _hashed(cookie), "token": _hashed(secret), "expires_at": now + SIGN_IN_LASTS}
    with db.write() as connection:
        connection.execute(sign_ins.delete().where(sign_ins.c.expires_at < now))
        connection.execute(sign_ins.insert(), values)
    return cookie


def by_cookie(db: Database, cookie: str) -> Token | None:
    """Return the token behind a browser's sign-in, unless either has expired."""
    current = sign_ins.c.digest == _hashed(cookie), sign_ins.c.expires_at > datetime.now(UTC)
    return _valid(db, sa.select(tokens.c.body).join_from(tokens, sign_ins).where(*current))


def sign_out(db: Database, cookie: str) -> None:
    with db.write() as connection:
        connection.execute(sign_ins.delete().filter_by(digest=_hashed(cookie)))


def _valid(db: Database, query: sa.Select[bytes]) -> Token | None:
    with db.once() as connection:
        body = connection.scalar(query)
    if body is None:
        return None
    token = codec.decode(body, Token)
    return None if token.has_expired else token


def _hashed(secret: str) -> str:
    # A secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
