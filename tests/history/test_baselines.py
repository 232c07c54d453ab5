import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from seatrial.core.errors import InputError
from seatrial.store import baselines
from seatrial.store.store import open_store
from seatrial.verdict.baselines import export_baseline, find_baseline
from tests.history.runs import outcomes, save


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_store() as store:
        yield store


def found_baseline(store, reference):
    return find_baseline(store, reference, store.find_run("run"))


def standing(store, agent="bot"):
    return next((each.run.id for each in baselines.promoted(store.db, "support", agent)), None)


def test_a_standing_baseline_moves_only_by_promotion(store):
    save(outcomes("10", "old"), outcomes("11", "new", day=1))
    assert standing(store) is None
    for run in ("old", "new", "old"):
        baselines.promote(store.db, run)
        assert standing(store) == run
    with open_store(team="other") as other:
        assert standing(other) is standing(store, "rival") is None


@pytest.mark.parametrize(
    ("run", "fault"),
    [
        (outcomes("11", partial=True), "left some"),
        (outcomes("11", status="running"), "unfinished"),
        (outcomes("11", status="interrupted"), "unfinished"),
        (outcomes("ee"), "none of its trials"),
    ],
)
def test_a_run_with_holes_is_neither_promoted_nor_exported(store, run, fault):
    save(run)
    with pytest.raises(InputError, match=fault):
        baselines.promote(store.db, "run")
    with pytest.raises(InputError, match=fault):
        export_baseline(store, "run", Path("base.json"))
    assert standing(store) is None and not Path("base.json").exists()


def test_the_file_holds_all_that_a_gate_reads_and_nothing_private(store):
    each = {"reason": "said hunter2", "violations": ("forbidden_calls[pay]",), "cost_usd": 0.1}
    save(outcomes(["10", "e1"], each=each, settings={"env": "hunter2"}, suite_path="/hunter2/suite.yaml"))
    stored = export_baseline(store, "run", Path("ci/base"))
    assert "hunter2" not in Path("ci/base").read_text()
    read = found_baseline(store, "ci/base")
    assert (read.run.id, read.cases) == ("run", stored.cases)
    assert read.results == [replace(result, reason="") for result in stored.results]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.update(seatrial_baseline=2, results="new shape"), "format 2"),
        (lambda data: data.pop("seatrial_baseline"), "not a whole baseline"),
        (lambda data: data["results"].pop(), "should hold 2 trials and holds 1"),
        (lambda data: data["results"].append(data["results"][0]), "twice"),
        (lambda data: data["cases"].append(data["cases"][0]), "twice"),
        (lambda data: data["cases"].pop(), "not listed"),
        (lambda data: data["results"][1].update(status="great"), r"results\[1\].status"),
        (lambda data: data["run"].update(partial=True), "left some"),
    ],
)
def test_a_damaged_file_is_refused(store, damage, message):
    save(outcomes("10"))
    file = Path("base.json")
    export_baseline(store, "run", file)
    data = json.loads(file.read_text())
    damage(data)
    file.write_text(json.dumps(data))
    with pytest.raises(InputError, match=message):
        found_baseline(store, "base.json")


def test_an_export_replaces_only_a_baseline(store):
    save(outcomes("10"))
    Path("suite.json").write_text("{}")
    for path in ("suite.json", "."):
        with pytest.raises(InputError, match="not a"):
            export_baseline(store, "run", Path(path))
    assert Path("suite.json").read_text() == "{}"


def test_a_label_wins_over_a_file_that_happens_to_share_its_name(store):
    save(outcomes("10", label="main"))
    Path("main").write_text("a program")
    assert found_baseline(store, "main").id == "run"
    with pytest.raises(InputError, match="no such file"):
        found_baseline(store, "main.json")


def test_a_job_with_an_empty_store_gates_against_the_exported_file(project):
    project.write("agent.py", "def good(task):\n    return 'yes'\ndef bad(task):\n    return 'no'\n")
    cases = [{"id": f"c{number}", "input": "?", "expect": {"contains": ["yes"]}} for number in range(10)]
    project.write("suite.yaml", {"name": "support", "agent": "agent.py:good", "cases": cases})
    run = project.json("run", "suite.yaml", "--name", "main", exit_code=0)["run"]
    assert project.json("baseline", "promote", "main")["run"] == run
    assert run in project.seatrial("baseline", "show", exit_code=0).stdout
    project.seatrial("baseline", "export", exit_code=0)
    worse = ("run", "suite.yaml", "--agent", "agent.py:bad")
    for arguments, env in [((), {}), (("--baseline", "baseline.json"), {"SEATRIAL_STORE": "empty"})]:
        report = project.json(*worse, *arguments, env=env, exit_code=1)
        assert report["comparison"]["metrics"]["pass_rate"]["diff"] == -1
