"""Hold the state that all of a server's requests share."""

import os
from typing import TYPE_CHECKING, Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from seatrial.server.queue import LocalQueue, RunQueue
from seatrial.server.registry import Registry
from seatrial.store.store import Store
from seatrial.team.processes import has_team_extra

if TYPE_CHECKING:
    from seatrial.server.worker_queue import WorkerQueue


class Site:
    """A server's store, registry, access settings and run queue."""

    def __init__(
        self, store: Store, registry: Registry, *, sign_in: bool = False, rate_limit: int = 6000
    ) -> None:
        self.store = store
        """The store of the server's own team. A request uses its caller's store."""
        self.registry = registry
        self.sign_in = sign_in
        self.rate_limit = rate_limit
        """Requests a minute from one address."""
        self.queue: RunQueue = LocalQueue(os.environ | store.location.variables)
        self.workers: WorkerQueue | None = None
        if not store.db.file and has_team_extra():
            from seatrial.server import worker_queue

            self.queue = self.workers = worker_queue.WorkerQueue(store, self.queue)


def site_of(connection: HTTPConnection) -> Site:
    site: Site = connection.app.state.site
    return site


TheSite = Annotated[Site, Depends(site_of)]
