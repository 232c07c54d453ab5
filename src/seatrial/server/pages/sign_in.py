"""Sign a browser in with a token, and out again."""

import re

from fastapi import APIRouter, Request
from fastapi.responses import Response

from seatrial.server.access import COOKIE
from seatrial.server.pages.rendering import Field, redirect, render
from seatrial.server.site import TheSite
from seatrial.team import tokens

router = APIRouter()

# A browser reads `//host` and `/\host` as another site, and drops tabs and line breaks before it does.
_OWN_PATH = re.compile(r"/(?![/\\])[^\x00-\x1f]*")


@router.get("/sign-in")
def sign_in_page(site: TheSite, request: Request, next: str = "/") -> Response:
    return _form(request, next) if site.sign_in else _go_to(next)


@router.post("/sign-in")
def sign_in(site: TheSite, request: Request, token: Field = "", next: Field = "/") -> Response:
    cookie = tokens.sign_in(site.store.db, token.strip())
    if cookie is None:
        return _form(request, next, "That token is unknown, revoked or expired.")
    response, lasts = _go_to(next), int(tokens.SIGN_IN_LASTS.total_seconds())
    response.set_cookie(COOKIE, cookie, lasts, httponly=True, samesite="lax", secure=request.url.is_secure)
    return response


@router.post("/sign-out")
def sign_out(site: TheSite, request: Request) -> Response:
    if cookie := request.cookies.get(COOKIE):
        tokens.sign_out(site.store.db, cookie)
    response = _go_to("/sign-in")
    response.delete_cookie(COOKIE)
    return response


def _go_to(path: str) -> Response:
    return redirect(path if _OWN_PATH.fullmatch(path) else "/")


def _form(request: Request, next: str, error: str = "") -> Response:
    return render(request, "sign_in.html", 401 if error else 200, next=next, error=error)
