"""Authenticate a request's caller and check their role."""

import os
from dataclasses import dataclass
from typing import Annotated, get_args

from fastapi import Depends, HTTPException, Path
from fastapi.dependencies.models import Dependant
from starlette.requests import HTTPConnection

from seatrial.authoring.editor.editing import CaseEditor
from seatrial.core.run import Run
from seatrial.server.registry import RegisteredSuite
from seatrial.server.site import Site, site_of
from seatrial.store.store import Store
from seatrial.team import tokens
from seatrial.team.tokens import Role

ROLES: tuple[Role, ...] = get_args(Role)
COOKIE = "seatrial_sign_in"


@dataclass(frozen=True)
class Caller:
    """The authenticated user of a request, with their team's view of the store."""

    name: str
    role: Role
    store: Store
    """Holds the caller's team's records, and no others."""
    site: Site

    @property
    def team(self) -> str:
        return self.store.team

    @property
    def suites(self) -> dict[str, RegisteredSuite]:
        return self.site.registry.suites(self.team)

    def suite(self, name: str) -> RegisteredSuite:
        return self.site.registry.find(self.team, name)

    def editor_of(self, suite: str) -> CaseEditor:
        """Return an editor for a registered suite. A request has no other way to a suite's files."""
        return CaseEditor(self.store, self.suite(suite).path, self.name, trusted=False)

    def may(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: Role, action: str = "This") -> None:
        if not self.may(role):
            raise HTTPException(403, f"{action} needs the {role} role, and yours is {self.role}.")


def identify(connection: HTTPConnection) -> Caller | None:
    """Return the caller, or None without valid credentials. Reads the store each time, so revoking works at once."""
    site = site_of(connection)
    if not site.sign_in:
        return Caller(os.environ.get("USER") or "local", "admin", site.store, site)
    scheme, _, secret = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        token = tokens.by_secret(site.store.db, secret.strip())
    else:
        token = tokens.by_cookie(site.store.db, connection.cookies.get(COOKIE, ""))
    return Caller(token.name, token.role, site.store.of_team(token.team), site) if token else None


def _signed_in(connection: HTTPConnection) -> Caller:
    caller = identify(connection)
    if caller is None:
        message = "Send a valid token as `Authorization: Bearer TOKEN`. `seatrial token create` makes one."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
    connection.state.caller = caller
    return caller


_SignedIn = Annotated[Caller, Depends(_signed_in)]


@dataclass(frozen=True)
class Needs:
    """A dependency that returns the caller, or answers 403 if they lack the role."""

    role: Role

    async def __call__(self, caller: _SignedIn) -> Caller:
        caller.require(self.role)
        return caller


async def _run_name(
    connection: HTTPConnection,
    run: Annotated[str, Path(description="A run's id or label, or the start of its id.")],
) -> str:
    return str(connection.scope.get("run_name", run))  # See `RunNames`.


RunName = Annotated[str, Depends(_run_name)]


def _named_run(caller: _SignedIn, run: RunName) -> Run:
    return caller.store.find_run(run)


def role_needed(route: Dependant) -> Role | None:
    """Return the role that a route requires, or None if anyone may call it."""
    own = route.call.role if isinstance(route.call, Needs) else None
    return max(filter(None, [own, *map(role_needed, route.dependencies)]), key=ROLES.index, default=None)


Viewer = Annotated[Caller, Depends(Needs("viewer"))]
Editor = Annotated[Caller, Depends(Needs("editor"))]
Admin = Annotated[Caller, Depends(Needs("admin"))]
NamedRun = Annotated[Run, Depends(_named_run)]
"""The caller's team's run that `{run}` in the path names."""
