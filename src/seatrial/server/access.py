"""Who is asking, and whether their role allows it."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from fastapi import Depends, HTTPException
from starlette.requests import HTTPConnection

from seatrial.server.site import Site, site_of
from seatrial.store.store import Store

Role = Literal["viewer", "editor", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role
    store: Store
    """Holds the caller's team's records, and no others."""
    site: Site

    @property
    def team(self) -> str:
        return self.store.team

    def may(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


@dataclass(frozen=True)
class Needs:
    role: Role

    def __call__(self, connection: HTTPConnection) -> Caller:
        site = site_of(connection)
        caller = connection.state.caller = Caller("local", "admin", site.store, site)
        if not caller.may(self.role):
            raise HTTPException(403, f"This needs the {self.role} role, and yours is {caller.role}.")
        return caller


Viewer = Annotated[Caller, Depends(Needs("viewer"))]
Editor = Annotated[Caller, Depends(Needs("editor"))]
Admin = Annotated[Caller, Depends(Needs("admin"))]
