"""Serve a run's page, and the forms that start, cancel, resume, accept and promote a run."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from fastapi import APIRouter, Request, Response

from seatrial.analysis.acceptance import why_not_acceptable
from seatrial.core.errors import Conflict, InputError, NotFound
from seatrial.core.run import CANCELLED, Run
from seatrial.files.validate import validate
from seatrial.history.breakdown import breakdown_of
from seatrial.history.current import mark_if_killed
from seatrial.history.results import report_of
from seatrial.report import links
from seatrial.report.evaluation import run_facts
from seatrial.server import starting
from seatrial.server.access import Admin, Caller, Editor, NamedRun, Viewer
from seatrial.server.pages.forms import about, require_seen
from seatrial.server.pages.rendering import Field, Flag, redirect, render, templates
from seatrial.server.starting import Allowance, RunRequest
from seatrial.store import baselines
from seatrial.verdict.evaluate import accept_run

router = APIRouter()

_SHOWN_ABOVE = ("Trials", "Pass rate", "Latency", "Stopped")
_NEEDS_ALLOWANCE = re.compile("needs approval|of its budget of")


class Offers(NamedTuple):
    """What a user can do with a run now. A page shows no other button."""

    cancel: bool
    resume: bool
    again: bool
    promote: bool
    promoted: str | None
    """The id of the promoted baseline of its suite and agent."""


def offers(caller: Caller, run: Run) -> Offers:
    promoted, is_running = _promoted(caller, run), run.status == "running"
    may_edit = caller.may("editor")
    may_spend = caller.may("admin") or not _NEEDS_ALLOWANCE.search(run.stopped or "")
    return Offers(
        cancel=may_edit and is_running and caller.site.queue.can_cancel(caller.team, run.id),
        resume=may_edit and may_spend and starting.can_resume(caller, run),
        again=may_edit and not is_running and starting.request_like(caller, run) is not None,
        promote=caller.may("admin") and promoted != run.id and _is_whole(caller, run),
        promoted=promoted,
    )


templates.globals |= {"offers": offers, "can_resume": starting.can_resume, "CANCELLED": CANCELLED}


def _promoted(caller: Caller, run: Run) -> str | None:
    return next(
        (each.run.id for each in baselines.promoted(caller.store.db, run.suite, run.agent.name)), None
    )


def _is_whole(caller: Caller, run: Run) -> bool:
    with suppress(InputError):
        baselines.require_whole(run, caller.store.totals(run.id))
        return True
    return False


@router.get("/runs/{run}")
def run_page(request: Request, caller: Viewer, run: NamedRun, so_far: bool = False) -> Response:
    store = caller.store
    run = mark_if_killed(store, run)
    if run.status == "running" and not so_far:
        return render(request, "live.html", run=run, totals=store.totals(run.id))
    report, breakdown = report_of(store, run), breakdown_of(store, run)
    facts = run_facts(run, report.summary, breakdown.judge_use)
    return render(
        request,
        "run.html",
        run=run,
        report=report,
        breakdown=breakdown,
        baseline_note=_promoted(caller, run) == run.id and baselines.not_topped_up(run),
        acceptable=run.status != "running" and not why_not_acceptable(report.verdict),
        facts=[fact for fact in facts if fact[0] not in _SHOWN_ABOVE],
    )


@router.get("/start")
def start_page(request: Request, caller: Viewer, suite: str = "", again: str = "") -> Response:
    first = caller.store.find_run(again) if again else None
    like = _request_like(caller, first) if first else None
    name = like.suite if like else suite
    chosen = caller.suite(name) if name else next(iter(caller.suites.values()), None)
    earlier = [each.run for each in caller.store.list_runs(suite=chosen.name, whole=True)] if chosen else []
    promoted = [each.run for each in baselines.promoted(caller.store.db, chosen.name)] if chosen else []
    baseline = None
    if like and like.baseline:
        with suppress(NotFound):  # It may have been pruned.
            baseline = caller.store.find_run(like.baseline)
    return render(
        request,
        "start.html",
        suite=chosen,
        earlier=list({run.id: run for run in (*promoted, *earlier)}.values()),
        marks={run.id: "promoted" for run in promoted},
        first=first,
        like=like or RunRequest(suite=name),
        baseline=baseline,
    )


@router.post("/start")
def start_from_form(
    caller: Editor,
    suite: Field,
    again: Field = "",
    agent: Field = "",
    label: Field = "",
    baseline: Field = "",
    repeats: Field = "",
    tag: Field = "",
    budget: Field = "",
    approve: Flag = False,
) -> Response:
    """Start a run. With `again`, the options that have no field are those of that run."""
    like = _request_like(caller, caller.store.find_run(again)) if again else RunRequest(suite=suite)
    order: dict[str, Any] = msgspec.to_builtins(like)
    order |= {"agent": agent, "label": label.strip(), "baseline": baseline, "repeats": repeats}
    order |= {"budget": budget, "approve": approve, "no_baseline": like.no_baseline and not baseline}
    if tag.strip() != ", ".join(like.selection.tags):
        tags = [each.strip() for each in tag.split(",") if each.strip()]
        order["selection"] = msgspec.to_builtins(like.selection) | {"tags": tags}
    given = validate({name: value for name, value in order.items() if value}, RunRequest)
    return redirect(links.run(starting.start_run(caller, given).id))


def _request_like(caller: Caller, run: Run) -> RunRequest:
    if like := starting.request_like(caller, run):
        return like
    raise Conflict(
        f"Run {run.id} was made with a suite file, an agent or options that this server does not offer."
    )


@router.post("/runs/{run}/cancel")
def cancel_from_form(caller: Editor, run: NamedRun) -> Response:
    try:
        starting.cancel_run(caller, run)
    except Conflict:
        # If it has ended meanwhile, its page says how.
        if caller.store.find_run(run.id).status == "running":
            raise
    return redirect(links.run(run.id))


@router.post("/runs/{run}/resume")
def resume_from_form(caller: Editor, run: NamedRun, budget: Field = "", approve: Flag = False) -> Response:
    with about("budget"):
        allowance = validate({"budget": budget or None, "approve": approve}, Allowance)
    try:
        starting.resume_run(caller, run, allowance)
    except Conflict:
        # If someone else has resumed it meanwhile, its page shows it running.
        if caller.store.find_run(run.id).status == "interrupted":
            raise
    return redirect(links.run(run.id))


@router.post("/runs/{run}/accept")
def accept_from_form(caller: Admin, run: NamedRun, reason: Field = "", version: Field = "") -> Response:
    require_seen(version, report_of(caller.store, run).verdict.reasons, "The verdict")
    return redirect(links.run(accept_run(caller.store, run.id, reason, caller.name).run.id))


@router.post("/runs/{run}/promote")
def promote_from_form(caller: Admin, run: NamedRun, version: Field = "") -> Response:
    with caller.store.db.lock(repr(("promote", caller.team, run.suite)), wait=True):
        if (current := _promoted(caller, run)) != run.id:
            # The page asks for confirmation only if the run did not ship.
            decision = report_of(caller.store, run).verdict.decision
            require_seen(version, [current, decision], "The baseline or this run's verdict")
            baselines.promote(caller.store.db, run.id)
    return redirect(links.run(run.id))
