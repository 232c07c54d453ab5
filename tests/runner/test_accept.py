"""A person accepts a review."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

import seatrial
from seatrial.analysis.acceptance import HOLD_FOR_RETRIES
from seatrial.core.errors import Conflict, InputError
from seatrial.maintenance.backup import back_up, restore
from seatrial.maintenance.copying import copy_store
from seatrial.maintenance.retention import prune

WHY = "The [red]policy[/] <b>changed</b> @all\x1b[2J"
SCORER = """
    from pathlib import Path

    def check(case, trace):
        mood = Path(__file__).with_name("mood").read_text()
        if mood == "broken" and case.id == "c0":
            raise RuntimeError("Down.")
        return mood != "strict"
"""


@pytest.fixture
def edited(project, suite):
    """Writes a suite that needs review against the run `v1`, since its gate was loosened."""
    project.write("scorer.py", SCORER)
    project.write("mood", "")
    expect = {"contains": ["refund"], "scorers": ["scorer.py:check"]}
    seatrial.run(suite(expect=expect, hide=["mood"]), label="v1")

    def write(first="3", gate=None):
        cases = [{"id": f"c{number}", "input": str(number)} for number in range(4)]
        cases[3]["input"] = first
        return suite(expect=expect, hide=["mood"], cases=cases, gate={"max_drop": 0.5} | (gate or {}))

    return write


def run(path, **options):
    return seatrial.run(path, **{"baseline": "v1", "no_extra_trials": True} | options)


def test_every_report_says_who_accepted_and_why(project, edited, monkeypatch):
    monkeypatch.setenv("USER", "ann")
    id = run(edited()).run.id
    last_line = project.seatrial("gate", id, exit_code=3).stdout.splitlines()[-1]
    assert last_line.endswith(f'seatrial accept {id} --reason "..."')
    project.seatrial("accept", id, "--reason", " ", exit_code=2)
    project.seatrial("accept", id, "--reason", WHY, exit_code=0)

    files = {"--junit": "j.xml", "--markdown": "m.md", "--html": "h.html"}
    data = project.json("gate", id, *(word for pair in files.items() for word in pair), exit_code=0)
    accepted = data["accepted"]
    assert (data["verdict"], accepted["by"], accepted["reason"]) == ("ship", "ann", WHY)
    assert "gate_loosened" in [each["code"] for each in accepted["waived"]]
    assert project.json("runs")[0]["accepted"] == accepted
    texts = [(project.folder / name).read_text() for name in files.values()]
    assert "<b>" not in texts[0] + texts[2] and "`[red]policy[/] <b>changed</b> @all" in texts[1]
    for text in (*texts, project.seatrial("show", id).stdout, project.seatrial("runs").stdout):
        assert "ann" in text and "[red]policy[/]" in text and "\x1b" not in text
        assert "Waived" in text or "gate_loosened" in text
    assert "already" in project.seatrial("accept", id, "--reason", "Again.", exit_code=2).stderr


def test_it_holds_for_a_retry_and_lapses_on_any_change(project, edited):
    first, ended_before = run(edited()).run.id, run(edited()).run.id
    seatrial.accept(first, "Fine.")
    assert seatrial.gate(ended_before).verdict.accepted.run == first
    retry = run(edited())
    assert (retry.run.verdict, retry.verdict.accepted.run) == ("ship", first)

    policy = project.write("policy.yaml", {"min_correctness": 0.5})
    assert seatrial.gate(first, policy=str(policy)).verdict.decision == "review"
    assert run(edited("other")).verdict.decision == "review"
    assert run(edited(gate={"min_correctness": 0.5})).verdict.decision == "review"
    assert run(edited(), agent="agent.py:slow").verdict.decision == "review"


def test_a_new_kind_of_reason_is_not_covered_and_lost_evidence_is_not_inherited(project, edited):
    path = edited(gate={"min_correctness": 1})
    seatrial.accept(run(path).run.id, "Fine.")
    project.write("mood", "broken")
    errored = run(path, label="main")
    assert "errors_could_decide" in [each.code for each in errored.verdict.reasons]
    assert not seatrial.accept(errored.run.id, "The scorer is down.").verdict.accepted.holds_for_retries
    assert seatrial.gate(errored.run.id).verdict.decision == "ship"
    again = run(path, label="main", baseline="main")
    assert again.verdict.decision == "review" and again.run.baseline == errored.run.baseline


def test_it_never_lifts_a_block_and_a_blocked_retry_ends_it(project, edited):
    path = edited(gate={"min_correctness": 1})
    first = seatrial.accept(run(path).run.id, "Fine.").run.id
    project.write("mood", "strict")
    blocked = run(path)
    assert blocked.verdict.decision == "block"
    with pytest.raises(Conflict, match="nothing lifts a block"):
        seatrial.accept(blocked.run.id, "Please.")
    with pytest.raises(Conflict, match="nothing lifts a block"):
        seatrial.accept(blocked.run.id, "Please.", baseline=first)
    project.write("mood", "")
    assert run(path).verdict.decision == seatrial.gate(first).verdict.decision == "review"

    seatrial.accept(first, "That was the scorer.")
    project.write("mood", "strict")
    rescored = project.json("rescore", first, exit_code=1)
    assert rescored["accepted"] is None
    project.seatrial("gate", first, exit_code=1)


def test_an_unfinished_run_is_refused_and_a_partial_one_is_accepted_alone(edited):
    path = edited()
    part = run(path, ids=("c0",))
    assert seatrial.accept(part.run.id, "Only this one matters.").verdict.decision == "ship"
    assert run(path, ids=("c0",)).verdict.decision == "review"
    whole = run(path)
    assert whole.verdict.decision == "review"
    with seatrial.open_store() as store:
        store.update_run(replace(whole.run, status="interrupted"))
    with pytest.raises(InputError, match="--resume"):
        seatrial.accept(whole.run.id, "No time.")


def test_a_review_against_another_baseline_is_accepted_with_the_same_options(project, edited):
    id = seatrial.run(edited()).run.id
    said = project.seatrial("gate", id, "--baseline", "v1", exit_code=3).stdout
    assert f"seatrial accept {id} --baseline v1 --reason" in said
    project.seatrial("accept", id, "--baseline", "v1", "--reason", "Fine.", exit_code=0)
    assert project.json("gate", id, "--baseline", "v1", exit_code=0)["accepted"]["reason"] == "Fine."
    assert seatrial.gate(id).verdict.accepted is None


def test_it_is_copied_backed_up_and_pruned_with_its_run(edited, tmp_path_factory):
    id = seatrial.accept(run(edited()).run.id, WHY).run.id
    copied, restored, backup = (tmp_path_factory.mktemp(name) for name in ("copied", "restored", "backup"))
    with (
        seatrial.open_store() as store,
        seatrial.open_store(copied) as one,
        seatrial.open_store(restored) as two,
    ):
        copy_store(store, one)
        back_up(store, backup)
        restore(two, backup)
        assert id in prune(store, days=0).removed
    for place in (copied, restored):
        assert seatrial.gate(id, store=place).verdict.accepted.reason == WHY


def test_queries_show_it_beside_files_that_lack_its_columns(project, edited):
    parquet = pytest.importorskip("pyarrow.parquet")
    pytest.importorskip("chdb")
    seatrial.accept(run(edited()).run.id, "Fine.", by="ann")
    project.seatrial("store", "export", exit_code=0)
    with seatrial.open_store() as store:
        [file] = store.paths[0].rglob("runs/000001.parquet")
    older = parquet.read_table(file).drop_columns(["accepted_by", "waived"]).slice(0, 1)
    parquet.write_table(older, file.with_name("000000.parquet"))
    said = project.seatrial("query", "SELECT accepted_by, waived FROM runs", exit_code=0).stdout
    assert "ann" in said and "gate_loosened" in said


def test_every_reason_for_review_is_known_to_hold_for_retries_or_not():
    """One that is left out of `HOLD_FOR_RETRIES` cannot be accepted on a pull request."""
    folders = (Path(seatrial.__file__).with_name(name) for name in ("analysis", "verdict"))
    source = "".join(file.read_text() for folder in folders for file in folder.rglob("*.py"))
    assert set(re.findall(r'\breview\(\s*"(\w+)"', source)) - HOLD_FOR_RETRIES == {
        "baseline_unfinished",
        "check_never_scored",
        "critical_errored",
        "errors_could_decide",
        "model_never_answered",
        "no_evidence",
        "recording_missed",
        "safety_errored",
        "unfinished",
    }
