"""Serve the run pages, and the forms that start, cancel, resume, accept and promote a run."""

from fastapi import APIRouter, Request, Response

from seatrial.analysis.acceptance import why_not_acceptable
from seatrial.files.validate import validate
from seatrial.history.breakdown import breakdown_of
from seatrial.history.current import mark_if_killed
from seatrial.history.results import report_of
from seatrial.report import links
from seatrial.report.evaluation import run_facts
from seatrial.server import starting
from seatrial.server.access import Admin, Editor, NamedRun, Viewer
from seatrial.server.pages.rendering import Field, redirect, render
from seatrial.store import baselines
from seatrial.verdict.evaluate import accept_run

router = APIRouter()

_HEADLINES = ("Trials", "Pass rate", "Latency")


@router.get("/runs/{run}")
def run_page(request: Request, caller: Viewer, run: NamedRun, so_far: bool = False) -> Response:
    store = caller.store
    run = mark_if_killed(store, run)
    promoted = any(each.run.id == run.id for each in baselines.promoted(store.db, run.suite, run.agent.name))
    if run.status == "running" and not so_far:
        return render(request, "live.html", run=run, promoted=promoted, totals=store.totals(run.id))
    report, breakdown = report_of(store, run), breakdown_of(store, run)
    facts = run_facts(run, report.summary, breakdown.judge_use)
    return render(
        request,
        "run.html",
        run=run,
        promoted=promoted,
        report=report,
        breakdown=breakdown,
        baseline_note=promoted and baselines.not_topped_up(run),
        acceptable=not why_not_acceptable(report.verdict),
        facts=[fact for fact in facts if fact[0] not in _HEADLINES],
    )


@router.get("/start")
def start_page(request: Request, caller: Viewer, suite: str = "") -> Response:
    chosen = caller.suites.get(suite) or next(iter(caller.suites.values()), None)
    earlier = caller.store.list_runs(suite=chosen.name, whole=True) if chosen else []
    return render(request, "start.html", suite=chosen, earlier=[each.run for each in earlier])


@router.post("/start")
def start_from_form(
    caller: Editor,
    suite: Field,
    agent: Field = "",
    label: Field = "",
    baseline: Field = "",
    repeats: Field = "",
    tag: Field = "",
) -> Response:
    given = {"suite": suite, "agent": agent, "label": label.strip(), "baseline": baseline, "repeats": repeats}
    order = {name: value for name, value in (given | {"selection": tag and {"tags": [tag]}}).items() if value}
    return redirect(links.run(starting.start_run(caller, validate(order, starting.RunRequest)).id))


@router.post("/runs/{run}/cancel")
def cancel_from_form(caller: Editor, run: NamedRun) -> Response:
    return redirect(links.run(starting.cancel_run(caller, run).id))


@router.post("/runs/{run}/resume")
def resume_from_form(caller: Editor, run: NamedRun) -> Response:
    return redirect(links.run(starting.resume_run(caller, run, starting.Allowance()).id))


@router.post("/runs/{run}/accept")
def accept_from_form(caller: Admin, run: NamedRun, reason: Field = "") -> Response:
    return redirect(links.run(accept_run(caller.store, run.id, reason, caller.name).run.id))


@router.post("/runs/{run}/promote")
def promote_from_form(caller: Admin, run: NamedRun) -> Response:
    return redirect(links.run(baselines.promote(caller.store.db, run.id).run.id))
