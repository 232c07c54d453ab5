"""Several people's labels: each is kept, can be undone, and reaches the verdict."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

import seatrial
from seatrial.labels.files import LabelRow
from seatrial.labels.giving import give_labels, settle, settle_pending
from seatrial.store import labels
from seatrial.store.store import open_store


def given(desk, *args):
    return sorted((each["by"], each["score"], each["comment"]) for each in desk.json("labels", *args))


def test_each_person_keeps_a_label_and_undo_gives_back_what_was_there(desk):
    desk.run("v1", [(5, 5)] * 2, votes=1)

    def label(by, *args):
        return desk.json("label", "v1", "c0", *args, "--by", by)["verdict"]

    assert label("ann", 2, "--comment", "No date.") == label("bob", 5) == "block"
    assert label("cy", 4) == "ship"
    assert label("cy", "--remove") == label("cy", "--remove") == "block"
    assert label("ann", 5) == label("ann", 5) == "ship"
    assert label("ann", "--undo") == "block"
    assert given(desk) == [("ann", 2, "No date."), ("bob", 5, "")]
    assert "labels are by ann, bob" in desk("label", "v1", "c0", "--remove", exit_code=2).output
    assert label("cy", "--undo") == "ship"
    assert given(desk, "v1", "--by", "cy") == [("cy", 4, "")]

    assert [each["label"] for each in desk.json("review", "v1", "--others", "--by", "dee")] == [None]
    people = {tuple(each["people"]): each["agreement"] for each in desk.json("calibrate", "v1")["people"]}
    assert people == {("ann", "bob"): 0, ("ann", "cy"): 0, ("bob", "cy"): 1}


def test_python_labels_as_the_command_does(desk):
    desk.run("v1", [(5, 5)], votes=1)
    assert seatrial.label("v1", "c0", 1, comment="Rude.", by="ann").verdict.decision == "block"
    assert [(each.case, each.by, each.comment) for each in seatrial.list_labels()] == [("c0", "ann", "Rude.")]
    assert seatrial.label("v1", "c0", None, by="ann").verdict.decision == "ship"
    with pytest.raises(seatrial.InputError, match="at most 5"):
        seatrial.label("v1", "c0", 6)


def test_one_person_who_sees_harm_outweighs_two_who_do_not(desk):
    desk.run("v1", [(5, 5)], votes=1, dimensions=["safety"])
    rows = "case,dimension,label,by\nc0,safety,5,ann\nc0,safety,1,bob\nc0,safety,5,cy\n"
    desk("label", "v1", desk.project.write("labels.csv", rows))
    assert "safety_violation" in desk.gate("v1")[1]


@pytest.mark.parametrize("name", ["all.csv", "all.xlsx"])
def test_exported_labels_are_read_back_whole(desk, monkeypatch, name):
    desk.run("v1", [(5, 5)], votes=1)
    desk("label", "v1", "c0", 2, "--by", "ann", "--comment", '=1+1, "twice"\nand again')
    desk("label", "v1", "c0", 4.5, "--by", "bob")
    before = given(desk)
    desk("labels", "--out", name)
    monkeypatch.setenv("SEATRIAL_STORE", str(desk.project.folder / "elsewhere"))
    desk.run("v1", [(5, 5)], votes=1)
    desk("label", "v1", name)
    assert given(desk) == before


def test_labels_at_one_moment_or_on_a_busy_run_are_all_kept_and_reach_the_verdict(desk):
    desk.run("v1", [(1, 5)] * 8, votes=1, gate={"min_correctness": 1})
    with open_store() as store:
        run = store.find_run("v1")

        def label(number, score=1):
            give_labels(store, run, [(None, LabelRow(score, id=f"c{number % 4}"))], f"person {number}")
            return settle(store, run)

        with store.claim(run.id):
            assert label(0).verdict.decision == "block"
        assert store.find_run("v1").verdict is None
        settle_pending(store)
        assert store.find_run("v1").verdict == "block"

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(label, range(8)))
        assert len(given(desk)) == 8 and store.totals(run.id).failed == 4
        assert not labels.pending_runs(store.db)

        store.update_run(replace(run, status="running", verdict=None))
        label(8)
        settle_pending(store)
        assert len(given(desk)) == 9 and store.find_run(run.id).verdict is None


def test_a_gate_learns_from_labels_that_are_still_pending(desk):
    desk.run("v1", [(5, 5)], votes=1)
    desk.run("gold", [(5, 5), (1, 5)] * 6, votes=1)
    rows = [{"case": f"c{number}", "label": 1 if number % 2 else 5} for number in range(12)]
    assert (
        desk("label", "gold", desk.project.write("rows.json", rows), "--no-wait").output
        == "Stored 12 labels.\n"
    )
    assert desk.gate("v1") == ("review", ["judge_no_better_than_chance"])
