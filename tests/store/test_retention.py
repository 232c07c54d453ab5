import os
import re
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from seatrial.authoring.datasets import open_cases
from seatrial.authoring.golden_history import cases_used, first_uses
from seatrial.core.errors import InputError, PlatformError
from seatrial.maintenance import retention
from seatrial.maintenance.retention import Swept, prune
from seatrial.runner.schedule import end_run
from seatrial.store import baselines, schema
from seatrial.store.artifacts import Artifacts
from seatrial.store.reply_cache import StoredReplies
from seatrial.store.runs import add_spend, run_spend
from seatrial.store.store import open_store
from seatrial.store.trials import Rescoring, pack_folder
from seatrial.verdict.evaluate import evaluate
from tests.labels.conftest import desk  # noqa: F401
from tests.store.filling import NOW, add_run, on_laptop_and_team, on_team, publish
from tests.store.records import a_run, a_trial, add_scores, infos
from tests.store.test_opening import start


def ids(store):
    return {each.run.id for each in store.list_runs()}


def later(days):
    return time_machine.travel(datetime.now(UTC) + timedelta(days))


def has_traces(store, id):
    return bool(list(store.artifacts.files(pack_folder(id))))


@on_laptop_and_team
def test_old_runs_go_unless_a_verdict_needs_them(store, project):
    old = {
        "unused": None,
        "gated on unused": "unused",
        "first": None,
        "root": "first",
        "middle": "root",
        "promoted": None,
        "once promoted": None,
    }
    for id, baseline in old.items():
        add_run(store, id, age=400, baseline=baseline)
    add_run(store, "new", age=360, baseline="middle")
    add_run(store, "main 1", age=500, label="main")
    add_run(store, "branch", age=490, label="branch", baseline="main 1")
    add_run(store, "main 2", age=480, label="main")
    add_run(store, "resumed", age=400, finished_at=datetime.now(UTC))
    add_run(store, "with workers", age=400, status="running")
    add_run(store.of_team("other"), "unused", age=400)
    baselines.promote(store.db, "once promoted")
    baselines.promote(store.db, "promoted")
    add_spend(store.db, "unused", 1)
    before, going = ids(store), {"unused", "gated on unused", "main 1", "branch", "first", "root"}

    planned = project.json("store", "prune", "--dry-run")
    assert set(planned["removed"]) == going and ids(store) == before
    assert planned["kept"] == {"baseline": 3, "gated_against": 1, "in_use": 1}
    assert "Removed 6 runs" in project.seatrial("store", "prune", exit_code=0).stdout
    assert ids(store) == before - going == {id for id in before if has_traces(store, id)}
    assert list(store.of_team("other").trials("unused")) and run_spend(store.db, "unused") == 1
    assert prune(store).removed == [], (
        "`--baseline main` still means main 2, though nothing shows its use now"
    )


def test_a_chain_of_baselines_ends_and_every_run_that_stays_keeps_its_verdict(store):
    for day, status in enumerate(["passed", "passed", "failed", "passed"]):
        trials = [a_trial(f"c{number}", status=status) for number in range(20)]
        baseline = f"r{day - 1}" if day else None
        add_run(store, f"r{day}", *trials, age=500 - 100 * day, baseline=baseline, planned=20)
    evaluations = {id: evaluate(store, store.find_run(id)) for id in ("r2", "r3")}
    assert evaluations["r2"].verdict.decision == "block"

    assert prune(store, 350).removed == ["r0"]
    assert prune(store, 250).removed == ["r1"]
    for id, before in evaluations.items():
        after = evaluate(store, store.find_run(id))
        assert (after.verdict, after.comparison) == (before.verdict, before.comparison)
    assert len(list(store.artifacts.files("baselines"))) == 1


async def test_old_cached_replies_go(store):
    for key, days in (("old", -400), ("new", -1)):
        with later(days):
            async with StoredReplies(store.db) as cache:
                await cache.put(key, b"reply")
    prune(store)
    assert [await cache.get(key) for key in ("old", "new")] == [None, b"reply"]


def test_pruning_keeps_datasets_and_the_age_of_goldens(store):
    publish(store, "a question")
    for age in (500, 400, 10):
        add_run(store, f"r{age}", age=age)
    uses = first_uses(store.db, "support", NOW)
    for days in (450, 365):
        with later(2):
            assert len(prune(store, days).removed) == 1
        assert first_uses(store.db, "support", NOW) == uses
    assert len(list(cases_used(store.db, uses))) == len(open_cases(store, "set")) == 1


def test_a_labelled_trial_stays_even_once_its_judge_is_gone(store, desk):  # noqa: F811
    for name in ("labelled", "judged"):
        desk.run(name, [(5, 5), (4, 4)])
    desk.label("labelled", only=lambda item: item["case"] == "c0")
    kept, judged = store.find_run("labelled").id, store.find_run("judged").id
    add_scores(store, kept, [a_trial("c0"), a_trial("c1")])
    with later(400):
        pruned = prune(store)
    assert (pruned.removed, pruned.kept, ids(store)) == ([judged], {"labelled": 1}, {kept})


def test_what_others_do_after_the_plan_is_made_still_counts(store, monkeypatch):
    add_run(store, "root", age=500)
    for id in ("gated on", "promoted", "claimed", "unused"):
        add_run(store, id, age=400, baseline="root" if id == "gated on" else None)
    remove = retention._Pruning.remove

    def meanwhile(pruning, batch):
        add_run(store, "new", baseline="gated on")
        baselines.promote(store.db, "promoted")
        with store.claim("claimed"):
            remove(pruning, batch)

    monkeypatch.setattr(retention._Pruning, "remove", meanwhile)
    assert prune(store).removed == ["unused"]
    assert all(list(store.trials(id)) for id in ("root", "gated on", "promoted", "claimed"))


def test_a_pruning_that_was_cut_short_shows_no_half_run_and_is_finished_by_the_next(store, monkeypatch):
    add_run(store, "old", age=400)

    def away(*_):
        raise PlatformError("away")

    with monkeypatch.context() as patch, pytest.raises(PlatformError):
        patch.setattr(Artifacts, "delete", away)
        prune(store)
    assert not ids(store) and has_traces(store, "old")
    prune(store)
    assert not has_traces(store, "old")


@on_laptop_and_team
def test_leftovers_are_swept_only_once_nobody_can_want_them(store):
    code = """
    def trials():
        yield from (a_trial("a", repeat) for repeat in range(500))
        print(flush=True)
        input()
    open_store().import_run(a_run("import"), infos("a"), trials())
    """
    add_run(store, "r")
    store.artifacts.put(f"{pack_folder('r')}/unnamed", b"{}")
    store.artifacts.put(f"{pack_folder('of another store')}/pack", b"{}")
    Rescoring(store.db, "r").add([a_trial(status="failed")])
    with start(code) as importer:
        importer.stdout.readline()
        assert prune(store).leftovers == Swept(0, 0, 0)
        with later(2), store.claim("r"):
            assert prune(store).leftovers == Swept(0, 0, 0)
        importer.kill()
    with store.db.lock(repr((store.team, "import")), wait=True):
        pass  # The server has then seen the importer go.
    with later(2):
        assert prune(store, dry_run=True).leftovers == prune(store).leftovers == Swept(1, 1, 1)
        assert prune(store).leftovers == Swept(0, 0, 0)
    assert list(store.trials("r")) == [a_trial()]
    assert has_traces(store, "of another store") and not has_traces(store, "import")
    with store.db.read() as connection:
        assert not connection.execute(schema.scores.select()).all()
    store.import_run(a_run("import"), infos("a"), [])


@on_team
def test_a_store_does_not_prune_traces_that_another_may_need(store, tmp_path):
    add_run(store, "old", age=400)
    with open_store(tmp_path / "copy", artifacts=store.location.artifacts) as copy:
        add_run(copy, "old", age=400)
        with pytest.raises(InputError, match="Another store, 'postgresql") as refused:
            prune(copy)
        assert has_traces(store, "old")
        copy.artifacts.delete([re.findall(r"stores/\w+", str(refused.value))[0]])
        assert prune(copy).removed == ["old"]


def test_a_runs_files_are_flushed_before_it_is_stored_as_ended(laptop, monkeypatch):
    laptop.create_run(run := a_run("r", status="running"), infos("c"), None)
    laptop.add_trials("r", [a_trial()])
    flushed = {}
    monkeypatch.setattr(
        os, "fsync", lambda file: flushed.update({os.fstat(file).st_ino: laptop.find_run("r").status})
    )
    assert end_run(laptop, run, "finished") == laptop.find_run("r")
    [pack] = laptop.location.artifacts.rglob("*.zst")
    assert {flushed[each.stat().st_ino] for each in (pack, pack.parent)} == {"running"}
