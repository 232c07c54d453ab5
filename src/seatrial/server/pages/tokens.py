"""Serve the page on which an admin lists, creates and revokes the team's tokens."""

from fastapi import APIRouter, Request, Response

from seatrial.files.validate import validate
from seatrial.server.access import Admin, Caller
from seatrial.server.pages.forms import about, require_seen
from seatrial.server.pages.rendering import Field, redirect, render
from seatrial.server.routes.tokens import TokenRequest, create_token
from seatrial.team import tokens
from seatrial.team.tokens import NewToken

router = APIRouter()


@router.get("/tokens")
def tokens_page(request: Request, caller: Admin) -> Response:
    return _page(request, caller, None)


@router.post("/tokens")
def create_from_form(
    request: Request, caller: Admin, name: Field = "", role: Field = "viewer", days: Field = ""
) -> Response:
    """Answer with the page itself: a redirect would have to keep the secret somewhere."""
    wanted = validate({"name": name.strip(), "role": role, "days": days or None}, TokenRequest)
    with about("name"):
        return _page(request, caller, create_token(caller, wanted))


@router.post("/tokens/revoke")
def revoke_from_form(caller: Admin, name: Field, version: Field) -> Response:
    for token in tokens.of_team(caller.store.db):
        if token.name == name:
            require_seen(version, token.created_at.isoformat(), "The token of that name")
            tokens.revoke(caller.store.db, name)
    return redirect("/tokens")


def _page(request: Request, caller: Caller, made: NewToken | None) -> Response:
    return render(request, "tokens.html", tokens=tokens.of_team(caller.store.db), made=made)
