import pytest
from msgspec.structs import replace

from seatrial.core.errors import InputError, PlatformError
from seatrial.core.run import Plan
from seatrial.interop.analytics import metrics, parquet
from seatrial.interop.analytics.query import query
from seatrial.maintenance.backup import back_up, restore
from seatrial.maintenance.retention import prune
from seatrial.store.artifacts import Artifacts
from tests.store.filling import ODD, add_run, on_laptop_and_team
from tests.store.records import a_trial, add_scores


def rows(store, sql):
    return query(store, sql)[1]


def statuses(store):
    return rows(store, "SELECT run, status FROM trials ORDER BY ALL")


@on_laptop_and_team
def test_only_changes_are_written_and_no_run_counts_twice(store, laptop, monkeypatch, tmp_path):
    monkeypatch.setattr(parquet, "PART_ROWS", 3)
    assert statuses(store) == []
    for id in "abc":
        add_run(store, id, age=400)
        assert (metrics.export(store), metrics.export(store)) == (1, 0)
    add_run(store, "d", status="running")
    add_run(store.of_team("other"), "theirs")
    written = {path: about["e_tag"] for path, about in store.artifacts.files("metrics")}
    add_scores(store, "a", [a_trial(status="failed")])
    expected = [["a", "failed"], ["b", "passed"], ["c", "passed"]]
    assert statuses(store) == expected
    assert [about["e_tag"] == written[path] for path, about in sorted(store.artifacts.files("metrics"))] == [
        False,
        True,
    ] * 2
    store.update_run(replace(store.find_run("d"), status="finished"))
    assert len(prune(store).removed) == 3
    back_up(store, tmp_path / "backup")
    restore(laptop, tmp_path / "backup")
    assert statuses(store) == statuses(laptop) == [*expected, ["d", "passed"]]
    store.artifacts.delete_under("metrics")
    assert rows(store, "SELECT run FROM runs") == [["d"]]


def test_an_export_that_fails_or_is_overtaken_is_made_good(store, monkeypatch):
    add_run(store, "a")
    write, late = Artifacts.write, [a_trial(status="failed")]

    def cut_short(artifacts, path, content):
        write(artifacts, path, content)
        raise PlatformError("away")

    def overtaken(artifacts, path, content):
        write(artifacts, path, content)
        if late:
            add_scores(store, "a", [late.pop()])

    monkeypatch.setattr(Artifacts, "write", cut_short)
    with pytest.raises(PlatformError):
        metrics.export(store)
    monkeypatch.setattr(Artifacts, "write", overtaken)
    assert statuses(store) == [["a", "failed"]]
    assert rows(store, "SELECT count() FROM runs") == [[1]]


def test_held_out_trials_and_reruns_are_only_counted_and_the_unknown_is_null(store, project):
    trials = [
        a_trial(ODD, cost_usd=0.5, dimensions={"safety": 1}, reason="secret", output="secret"),
        a_trial("b", status="errored"),
        a_trial("b", repeat=1),
        a_trial("held-out:1", status="failed"),
    ]
    add_run(store, "r", *trials, plan=Plan(max_repeats=1))
    assert rows(store, "SELECT case_id, passed, cost_usd, dimensions['safety'] FROM trials ORDER BY ALL") == [
        [ODD, 1, 0.5, 1],
        ["b", None, None, None],
    ]
    totals = project.json("query", "SELECT total, failed, held_out_failed, reruns, cost_usd FROM runs")
    assert totals == {"total": 3, "failed": 1, "held_out_failed": 1, "reruns": 1, "cost_usd": None}
    everything = str([rows(store, f"SELECT * FROM {table}") for table in metrics.TABLES])
    assert "held-out:" not in everything and "secret" not in everything


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT nope FROM trials", "nope"),
        ("SELECT 1 FORMAT CSV", "no FORMAT"),
        ("SELECT * FROM numbers(200000)", "add a LIMIT"),
    ],
)
def test_a_bad_query_is_explained(laptop, sql, message):
    with pytest.raises(InputError, match=message):
        query(laptop, sql)
