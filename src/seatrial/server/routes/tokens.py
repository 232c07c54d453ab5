"""Routes that manage a team's access tokens."""

from typing import Annotated

import msgspec

from seatrial.core.base import Name, Record, Spec
from seatrial.core.errors import Conflict
from seatrial.server.access import Admin, Viewer
from seatrial.server.paging import Page, Paging
from seatrial.server.routing import api_router
from seatrial.team import tokens
from seatrial.team.tokens import NewToken, Role, Token

router = api_router("Access")


class Identity(Record, frozen=True):
    name: str
    team: str
    role: Role


class TokenRequest(Spec, frozen=True):
    name: Name
    role: Role = "viewer"
    days: Annotated[int, msgspec.Meta(ge=1, le=3650)] | None = None
    """How long it lasts. Unset, until it is revoked."""


@router.get("/me")
def show_caller(caller: Viewer) -> Identity:
    return Identity(caller.name, caller.team, caller.role)


@router.get("/tokens")
def list_tokens(caller: Admin, paging: Paging) -> Page[Token]:
    return paging.of(tokens.of_team(caller.store.db))


@router.post("/tokens", status_code=201)
def create_token(caller: Admin, body: TokenRequest) -> NewToken:
    """Create a token for the caller's own team."""
    if not caller.site.sign_in:
        # Anyone on this machine can call here, and a token would outlast that.
        raise Conflict(
            "This server runs without sign-in, so it gives no tokens. Use `seatrial token create`."
        )
    return tokens.create(caller.store.db, body.name, body.role, body.days)


@router.delete("/tokens/{name:path}")
def revoke_token(caller: Admin, name: str) -> None:
    tokens.revoke(caller.store.db, name)
