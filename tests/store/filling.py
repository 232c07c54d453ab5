"""A store with something in every table, and all that can be read back from one."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from seatrial.authoring import golden_history
from seatrial.authoring.datasets import add_version, open_cases
from seatrial.authoring.editor.editing import Revision, add_revision, revisions_of
from seatrial.authoring.golden_history import GoldenReview
from seatrial.core.calibration import JudgeCalibration, Label
from seatrial.core.case import Case, DatasetVersion
from seatrial.core.suite import Suite
from seatrial.history import cache
from seatrial.history.flaky import add_to_quarantine
from seatrial.store import baselines, datasets, labels, quarantine
from seatrial.store.quarantine import FlakyCase, Quarantined
from seatrial.store.runs import add_spend, monthly_spend
from seatrial.team import tokens
from tests.store.records import a_run, a_trial, add_scores, infos

on_laptop_and_team = pytest.mark.parametrize("location", ["sqlite", "team"], indirect=True)
on_team = pytest.mark.parametrize("location", ["team"], indirect=True)

ODD = "a\0b\x01 é'%"
NOW = datetime.now(UTC)


def add_run(store, id, *trials, age=0, **fields):
    """`age` is in days."""
    trials = trials or [a_trial()]
    run = replace(a_run(id, **fields), started_at=datetime.fromtimestamp(NOW.timestamp() - age * 86400, UTC))
    store.import_run(run, infos(*dict.fromkeys(each.result.case for each in trials)), trials)


def publish(store, *inputs):
    cases = [Case(f"c{number}", text) for number, text in enumerate(inputs)]
    add_version(store, DatasetVersion("set", 0, "ann", len(cases), False, NOW, "ann"), cases)


def set_aside(store, case):
    finding = FlakyCase(case, "v1", 1, 1, 0, "", "", "")
    add_to_quarantine(store.db, [Quarantined("support", "bot", None, "first", NOW, finding)])


def fill(store):
    db, suite = store.db, Suite("support", (Case(ODD, ODD),))
    trials = [a_trial(ODD, output=ODD * 1000, reason=ODD), a_trial("b", status="failed", output=ODD)]
    store.import_run(a_run("first", label=ODD), infos(ODD, "b"), trials, suite)
    add_scores(store, "first", [a_trial("b", scorer="second")])
    add_run(store, "second", baseline="first")
    baselines.promote(db, "first")
    set_aside(store, ODD)
    labels.save_labels(db, [("f00d", Label(4, ODD, NOW, ODD)), ("f00d", Label(2, "ann", NOW))], "first")
    labels.add_draw(db, "first", 10)
    labels.save_history(db, "judge", labels.JudgeHistory(standing=JudgeCalibration()))
    add_spend(db, "first", 0.25)
    publish(store, ODD)
    add_revision(db, "support", ODD, Revision(0, NOW, ODD, {"input": ODD}))
    golden_history.add_reviews(db, "support", {ODD: GoldenReview("v1", NOW, ODD)})
    cache.save(db, "name", "basis", ODD.encode())
    secret = tokens.create(db, "ann", "admin").secret
    return tokens.sign_in(db, secret)


def contents(store):
    db, runs = store.db, store.list_runs()
    return {
        "runs": [(replace(each.run, team=""), each.totals) for each in runs],
        "trials": [list(store.trials(each.run.id)) for each in runs],
        "cases": [(store.results(each.run.id).cases, store.suite_of(each.run.id)) for each in runs],
        "baselines": [(each.run.id, each.promoted_at) for each in baselines.promoted(db)],
        "quarantine": quarantine.entries(db),
        "labels": (labels.all_labels(db), labels.draw_sizes(db, "first"), labels.history_of(db, "judge")),
        "spend": monthly_spend(db),
        "datasets": [(each, list(open_cases(store, each.reference))) for each in datasets.versions_of(store)],
        "editing": (revisions_of(db, "support", ODD), golden_history.reviews_of(db, "support")),
    }
