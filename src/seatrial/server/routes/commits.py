"""Routes that evaluate commits of registered repositories, from a webhook or on request."""

import asyncio
from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Request
from starlette.responses import JSONResponse

from seatrial.core.base import Name, Spec
from seatrial.server.access import Editor
from seatrial.server.automation import forges
from seatrial.server.routing import api_router
from seatrial.server.site import TheSite

router = api_router("Commits")
_hooks = APIRouter(include_in_schema=False)


class CommitRequest(Spec, frozen=True):
    repository: Name
    """The name of a registered repository."""
    commit: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{40}$", max_length=40)]
    """Its full id, so that what runs is what you have read."""
    branch: Annotated[str, msgspec.Meta(min_length=1, max_length=250)] | None = None
    """The branch that the run is labelled with. Defaults to the protected branch."""
    pull_request: Annotated[int, msgspec.Meta(ge=1)] | None = None
    """For a fork's commit, the number of the pull or merge request that holds it."""


@router.post("/commits", status_code=202)
def evaluate_commit(caller: Editor, body: CommitRequest) -> CommitRequest:
    """Evaluate a commit again, or a fork's for the first time, and post its status."""
    repository = caller.site.registry.find_repository(caller.team, body.repository)
    from seatrial.server.automation.pushes import enqueue_commit

    ref = forges.BRANCHES + (body.branch or repository.branch)
    ref = forges.pull_request_ref(repository, body.pull_request) if body.pull_request else ref
    enqueue_commit(caller.store, repository, body.commit, ref, None, None)
    return body


@_hooks.post("/hooks/{name:path}")
async def receive_push(site: TheSite, name: str, request: Request) -> JSONResponse:
    """Receive a push webhook. Its signature authenticates it in place of a token."""
    repository, body = site.registry.automation.repository(name), await request.body()
    if not (repository and repository.team and forges.has_valid_signature(repository, request.headers, body)):
        raise HTTPException(401, "No registered repository has this name and this secret.")
    if isinstance(push := forges.read_push(repository, request.headers, body), str):
        return JSONResponse({"result": "ignored", "why": push})
    from seatrial.server.automation.pushes import enqueue_commit

    # Not the delivery's id, which GitHub does not sign.
    cause = {"protected": push.ref == forges.BRANCHES + repository.branch}
    store = site.store.of_team(repository.team)
    if await asyncio.to_thread(enqueue_commit, store, repository, push.after, push.ref, push.before, cause):
        return JSONResponse({"result": "queued"}, 202)
    return JSONResponse({"result": "known"})


router.include_router(_hooks)
