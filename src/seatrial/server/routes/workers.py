"""Routes that submit projects to the workers, whose sandboxes then run the sender's code."""

from typing import TYPE_CHECKING, Annotated

import msgspec
from fastapi import Depends, Request

from seatrial.core.errors import Conflict
from seatrial.core.evaluation import Evaluation
from seatrial.core.run import Run
from seatrial.runner.options import RunOptions
from seatrial.server.access import Caller, Editor, NamedRun, Viewer
from seatrial.server.routing import api_router
from seatrial.server.starting import check_allowance
from seatrial.team.bundles import parts
from seatrial.team.workers.records import QueuedRunStatus, Submission
from seatrial.verdict.evaluate import evaluate

if TYPE_CHECKING:
    from seatrial.server.worker_queue import WorkerQueue

router = api_router("Workers")


async def _content(request: Request) -> bytes:
    return await request.body()


@router.post("/parts/missing")
def find_missing_parts(
    caller: Editor, body: Annotated[list[str], msgspec.Meta(max_length=1000)]
) -> list[str]:
    """Return those of the SHA-256 digests whose parts have not been uploaded yet."""
    _worker_queue(caller)
    return parts.missing(caller.store.artifacts, body)


@router.put("/parts/{digest}")
def put_part(caller: Editor, digest: str, content: Annotated[bytes, Depends(_content)]) -> None:
    """Upload one part of a packed project. The body is its bytes."""
    _worker_queue(caller)
    parts.put(caller.store.artifacts, digest, content)


@router.post("/queue", status_code=201)
def queue_run(caller: Editor, body: Submission) -> Run:
    """Queue a run of a project whose parts have been sent, as `seatrial run --remote` does."""
    _worker_queue(caller)
    from seatrial.team.workers.submit import submit

    return submit(caller.store, body.order, body.suite, body.agent)


# The function's name is a published OpenAPI operation id.
@router.get("/queue/{run}")
def show_standing(caller: Viewer, run: NamedRun) -> QueuedRunStatus:
    """Return a queued run's progress, warnings and retry counts."""
    return _worker_queue(caller).status(caller.store, run)


@router.get("/queue/{run}/evaluation")
def show_evaluation(caller: Viewer, run: NamedRun) -> Evaluation:
    """Return the verdict with every trial's result, from which a client writes its own reports."""
    return evaluate(caller.store, run)


@router.post("/queue/{run}/resume")
def resume_queued_run(caller: Editor, run: NamedRun, body: RunOptions) -> Run:
    """Run the missing trials of a queued run, from the project as it was sent."""
    _worker_queue(caller)
    from seatrial.team.workers.submit import resume

    check_allowance(caller, body)
    return resume(caller.store, run, body)


def _worker_queue(caller: Caller) -> "WorkerQueue":
    if not (caller.site.workers and caller.site.workers.has_workers):
        raise Conflict(
            "This server has no workers. Its operator gives it a PostgreSQL store, and starts `seatrial worker`."
        )
    return caller.site.workers
