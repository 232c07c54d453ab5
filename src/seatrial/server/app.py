"""Build the FastAPI application from the route and page modules."""

import asyncio
import pkgutil
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from importlib import import_module
from importlib.metadata import version

from fastapi import APIRouter, FastAPI

from seatrial.history.cache import code_digest
from seatrial.server import openapi
from seatrial.server.errors import handle_errors
from seatrial.server.guard import Guard
from seatrial.server.resending import Resending
from seatrial.server.run_names import RunNames
from seatrial.server.site import Site

MOST_BYTES = 10_000_000


def create_app(site: Site) -> FastAPI:
    app = FastAPI(
        title="Seatrial",
        version=version("seatrial"),
        docs_url=None,
        redoc_url=None,
        openapi_url=None,
        lifespan=_lifespan,
        max_body_size=MOST_BYTES,
        telemetry={"auto_configure": False},
    )
    app.state.site = site
    code_digest()  # Now, before an upgrade can replace the files that this process runs.
    api, pages = (
        [openapi.router, *_routers("seatrial.server.routes")],
        list(_routers("seatrial.server.pages")),
    )
    paths = [getattr(route, "path", "") for router in (*api, *pages) for route in router.routes]
    app.add_middleware(RunNames, paths)
    app.add_middleware(Resending)
    app.add_middleware(Guard, site)
    handle_errors(app)
    for router in api:
        app.include_router(router)
    for router in pages:
        app.include_router(router, include_in_schema=False)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    try:
        with _automated(app.state.site):
            yield
    finally:
        await asyncio.to_thread(app.state.site.queue.close)


def _automated(site: Site) -> AbstractContextManager[None]:
    if not site.registry.automation:
        return nullcontext()
    from seatrial.server.automation.scheduler import Scheduler  # It needs the team's packages.

    return Scheduler(site.store, site.registry).running()


def _routers(package: str) -> Iterator[APIRouter]:
    for found in pkgutil.iter_modules(import_module(package).__path__):
        module = import_module(f"{package}.{found.name}")
        if hasattr(module, "router"):
            yield module.router
