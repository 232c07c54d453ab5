from datetime import timedelta, timezone

import pytest
from msgspec.structs import replace

from seatrial.core.errors import InputError
from seatrial.store.store import open_store
from tests.store.records import START, a_run, a_trial, add_scores, infos


def add(store, *runs):
    for run in runs:
        store.create_run(run, infos("a"), None)


def ids(listed):
    return [each.run.id for each in listed]


def test_a_reference_is_an_id_then_a_label_then_the_start_of_an_id(store):
    add(store, a_run("abcd12"), a_run("abcd34", label="abcd12"), a_run("ffff00", label="abcd3"))
    assert store.find_run("abcd12").id == "abcd12"
    assert store.find_run("abcd3").id == "ffff00"
    assert store.find_run("ffff").id == "ffff00"
    with pytest.raises(InputError, match=r"(?s)Several.*abcd34.*abcd12"):
        store.find_run("abcd")
    for reference in ("f", "", "ff%_", "FFFF"):
        with pytest.raises(InputError, match="No run has"):
            store.find_run(reference)


def test_a_label_is_its_newest_run_but_a_baseline_is_whole(store):
    add(
        store,
        a_run("partial", day=2, label="main", partial=True),
        a_run("killed", day=3, label="main", status="running"),
        a_run("whole", day=1, label="main"),
        a_run("older", day=0, label="main"),
        a_run("stopped", label="draft", status="interrupted"),
    )
    assert store.find_run("main").id == "killed"
    assert store.find_run("main", as_baseline=True).id == "whole"
    with pytest.raises(InputError, match=r"(?s)partial or unfinished.*stopped"):
        store.find_run("draft", as_baseline=True)
    with pytest.raises(InputError, match="Did you mean 'main'"):
        store.find_run("mian")


def test_a_label_belongs_to_a_suite_and_an_agent(store):
    add(store, a_run("one", label="v1"), a_run("two", label="v1", agent="other"))
    add(store, a_run("three", label="v1", suite="sales"))
    with pytest.raises(InputError, match=r"(?s)ambiguous.*three.*one.*two"):
        store.find_run("v1")
    assert store.find_run("v1", suite="sales").id == "three"
    assert store.find_run("v1", suite="support", agent="other").id == "two"
    with pytest.raises(InputError, match=r"(?s)no run of suite 'billing'.*three"):
        store.find_run("v1", suite="billing")


def test_pages_neither_skip_nor_repeat_runs_that_started_together(store):
    add(store, *(a_run(f"run-{number}", day=number // 3) for number in range(7)))
    seen = []
    while page := ids(store.list_runs(limit=2, before=seen[-1] if seen else None)):
        seen += page
    assert seen == [f"run-{number}" for number in reversed(range(7))]


def test_runs_are_ordered_by_the_moment_whatever_the_zone(store):
    earlier = (START - timedelta(hours=1)).astimezone(timezone(timedelta(hours=9)))
    add(store, a_run("later"), replace(a_run("earlier"), started_at=earlier))
    assert ids(store.list_runs()) == ["later", "earlier"]


def test_filters_follow_updates_and_totals_survive_them(store):
    add(store, a_run("one", status="running"), a_run("two", partial=True))
    store.add_trials("one", [a_trial()])
    assert store.list_runs(whole=True) == []
    store.update_run(a_run("one", verdict="block"))
    [listed] = store.list_runs(whole=True, verdict="block", status="finished", suite="support", agent="bot")
    assert (listed.run, listed.totals.passed) == (a_run("one", verdict="block"), 1)


def test_a_team_cannot_reach_the_runs_of_another(store):
    add(store, a_run("secret", label="main"))
    store.add_trials("secret", [a_trial()])
    with open_store(team="other") as other:
        assert other.list_runs() == []
        for attempt in (
            lambda: other.find_run("main"),
            lambda: other.find_run("secr"),
            lambda: other.results("secret"),
            lambda: other.totals("secret"),
            lambda: other.suite_of("secret"),
            lambda: other.finished_trials("secret"),
            lambda: list(other.trials("secret")),
            lambda: list(other.outputs("secret")),
            lambda: other.update_run(a_run("secret")),
            lambda: other.add_trials("secret", [a_trial()]),
            lambda: add_scores(other, "secret", [a_trial()]),
        ):
            with pytest.raises(InputError, match="No run has") as refusal:
                attempt()
            assert "support" not in str(refusal.value)
        add(other, a_run("secret"))
        assert other.results("secret").results == []
        assert other.find_run("secret").team == "other"


def test_as_a_baseline_a_label_skips_runs_that_were_held_back(store):
    store.create_run(a_run("good", label="main", verdict="ship"), infos("a"), None)
    for day, verdict in enumerate(["block", "review", None], 1):
        store.create_run(
            a_run(f"try-{day}", day=day, label="main", baseline="good", verdict=verdict), (), None
        )
    store.create_run(a_run("only", label="new", baseline="good", verdict="block"), (), None)
    assert store.find_run("main", as_baseline=True).id == "good"
    assert store.find_run("main", whole=True).id == "try-3"
    assert store.find_run("new", as_baseline=True).id == "only"
    store.create_run(a_run("fixed", day=9, label="main", baseline="good", verdict="ship"), (), None)
    assert store.find_run("main", as_baseline=True).id == "fixed"
