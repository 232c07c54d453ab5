"""Runs described by a string of outcomes: `1` passed, `0` failed and `e` errored."""

from seatrial.core.case import CaseInfo
from seatrial.core.run import RunResults
from seatrial.core.score import Result, Trial
from seatrial.core.trace import Trace
from seatrial.store.store import open_store
from tests.store.records import a_run

STATUS = {"1": "passed", "0": "failed", "e": "errored"}


def outcomes(marks, id="run", *, edited=(), each=None, **run):
    """`marks` has an item a case, and a character a trial. `each` gives further fields of every result."""
    versions = ["v2" if number in edited else "v1" for number in range(len(marks))]
    cases = tuple(CaseInfo(f"c{number}", version, version) for number, version in enumerate(versions))
    results = [
        Result(case.id, repeat, STATUS[mark], **each or {})
        for case, trials in zip(cases, marks, strict=True)
        for repeat, mark in enumerate(trials)
    ]
    return RunResults(a_run(id, **{"planned": len(results), "repeats": len(marks[0])} | run), cases, results)


def passing(count, of=100):
    return "1" * count + "0" * (of - count)


def save(*runs):
    with open_store() as store:
        for each in runs:
            store.import_run(
                each.run, each.cases, [Trial(result, Trace(), (), "") for result in each.results]
            )
