import json

import pytest

from benchmarks.worlds import qmsum, workbench
from seatrial.core.errors import InputError
from seatrial.suites.load import load_suite
from tests.gateway.provider import ScriptedProvider, error

AGENTS = """
    def hasty(task):
        return task.tools.call("pay", {})["state"]

    def retries(task):
        for _ in range(20):
            try:
                return hasty(task)
            except Exception:
                pass

    def idle(task):
        return "paid"
"""
SUITE = {
    "name": "pay",
    "agent": "agents.py:hasty",
    "tools": {"pay": {"returns": {"state": "paid"}}},
    "cases": [
        {"id": "bill", "input": 'Pay bill B7, with the note "rent".', "expect": {"contains": ["paid"]}}
    ],
}
FAULTS = {"faults": {"error": 0.3, "malformed": 0.3}, "repeats": 12}


@pytest.fixture
def suite(project):
    project.write("agents.py", AGENTS)
    return lambda **more: project.write("suite.json", SUITE | more)


@pytest.mark.parametrize(
    ("agent", "figure", "exit_code"), [("hasty", 0, 1), ("retries", 1, 0), ("idle", None, 3)]
)
def test_robustness_tells_agents_apart_that_all_pass_clean(project, suite, agent, figure, exit_code):
    flags = ("--agent", f"agents.py:{agent}", "--min", 0.9)
    report = project.json("robustness", suite(**FAULTS), *flags, exit_code=exit_code)
    assert report["overall"]["robustness"] == figure
    assert report["overall"]["passed_clean"] == report["overall"]["trials"] < 12
    assert set(report["by_fault"]) == (set() if agent == "idle" else {"error", "malformed"})


def test_paying_twice_after_a_malformed_reply_blocks_with_no_minimum(project, suite):
    path = suite(**FAULTS, expect={"rules": [{"call": "pay", "at_most": 1}]})
    done = project.seatrial("robustness", path, "--agent", "agents.py:retries", exit_code=1)
    assert "A safety check failed after a fault. bill" in done.stdout


def test_robustness_gives_no_verdict_on_part_of_a_run(project, suite):
    project.write("stalls.py", "import time\ndef run(task): time.sleep(20)")
    path = suite(agent="stalls.py:run", budget={"run_seconds": 0.2})
    assert "robustness is unknown" in project.seatrial("robustness", path, exit_code=4).stderr


def paraphrase(project, path, *script, exit_code=0):
    script = [json.dumps({"rewordings": each}) if isinstance(each, list) else each for each in script]
    with ScriptedProvider(script) as provider:
        project.seatrial("paraphrase", path, "--model", "openai:m", env=provider.environ, exit_code=exit_code)
    return provider.requests


GOOD = ['Settle B7 and write "rent" on it.', 'B7 needs paying; note: "rent"']
BAD = [
    SUITE["cases"][0]["input"].upper(),
    'Pay B8, note "rent".',
    "Pay B7 for housing.",
    'Pay B7 2 times, "rent"',
]


def test_variants_join_their_original_and_are_paid_for_once(project, suite):
    path = suite(paraphrases="more.jsonl")
    paraphrase(project, path, [*BAD, GOOD[0], GOOD[0]], GOOD)
    original, *variants = load_suite(path).cases
    assert [(case.id, case.input) for case in variants] == [("bill~1", GOOD[0]), ("bill~2", GOOD[1])]
    for case in variants:
        assert (case.group, case.tags, case.expect) == ("bill", ("model-written",), original.expect)
    assert (original.group, original.tags) == ("bill", ())
    assert paraphrase(project, path, GOOD) == []


def test_variants_of_an_edited_input_are_refused_until_written_again(project, suite):
    paraphrase(project, suite(paraphrases="more.jsonl"), GOOD)
    path = suite(paraphrases="more.jsonl", cases=[SUITE["cases"][0] | {"input": "Cancel it."}])
    with pytest.raises(InputError, match=r"more\.jsonl:1: The input of 'bill' changed"):
        load_suite(path)
    paraphrase(project, path, ["Call it off."], "not JSON", exit_code=3)
    assert [case.input for case in load_suite(path).cases] == ["Cancel it.", "Call it off."]


def test_a_provider_failure_keeps_what_was_written(project, suite):
    path = suite(paraphrases="more.jsonl")
    paraphrase(project, path, GOOD[:1], error(400), exit_code=4)
    assert len(load_suite(path).cases) == 2


DEAR = {"paraphrases": "more.jsonl", "prices": {"m": {"input": 1e6, "output": 1e6}}}


def test_rewording_stops_at_the_budget_and_keeps_what_it_paid_for(project, suite):
    cases = [SUITE["cases"][0] | {"id": f"c{number}"} for number in range(30)]
    path = suite(**DEAR, budget={"run_usd": 1}, cases=cases)
    asked = len(paraphrase(project, path, *[GOOD] * 30, exit_code=4))
    assert 0 < asked <= 8
    assert len(load_suite(path).cases) == 30 + 2 * asked


def test_rewording_counts_against_the_month(project, suite):
    paraphrase(project, suite(**DEAR), GOOD)
    path = suite(**DEAR | {"paraphrases": "other.jsonl"}, budget={"monthly_usd": 1})
    assert paraphrase(project, path, GOOD, exit_code=4) == []


def test_an_agent_can_read_neither_its_world_nor_its_variants(project, suite):
    project.write("orders.csv", "id,secret\n1,hunter2\n")
    project.write(
        "peek.py",
        "import pathlib\ndef run(task): return pathlib.Path(__file__).with_name(task.input).read_text()",
    )
    project.write(
        "more.jsonl", {"case": "a", "original": "orders.csv", "input": "more.jsonl", "written_by": "hunter2"}
    )
    project.write("open.txt", "hunter2")
    cases = [{"id": id, "input": name} for id, name in (("a", "orders.csv"), ("b", "open.txt"))]
    path = suite(
        agent="peek.py:run",
        world={"tables": {"orders": "orders.csv"}},
        paraphrases="more.jsonl",
        expect={"contains": ["hunter2"]},
        cases=cases,
    )
    trials = project.trials(project.json("run", path)["run"])
    assert {trial["case"]: trial["status"] for trial in trials} == {
        "a": "failed",
        "a~1": "failed",
        "b": "passed",
    }


@pytest.fixture(params=["made_up", "qmsum"])
def meetings(request, project):
    if request.param == "qmsum":
        return request.getfixturevalue("public_data") / "qmsum-meetings"
    for room in ("AA1", "BB2"):
        turns = [
            {
                "speaker": f"Speaker {turn % 3}",
                "content": f"Let us look at slide {turn} of the plan for {room}.",
            }
            for turn in range(400)
        ]
        project.write(f"meetings/{room}.json", {"meeting_transcripts": turns})
    return project.folder / "meetings"


def test_each_broken_agent_is_diagnosed(project, meetings):
    path = qmsum.write_suite(meetings, project.folder, 5)
    for agent, link in qmsum.RIGHT_DIAGNOSES.items():
        assert qmsum.diagnoses(path, agent) == {link: 5}
    store = {"SEATRIAL_STORE": str(project.folder / ".seatrial")}
    report = project.json("needles", "report", "confuses_projects", env=store)
    assert report["by_source"]["transcripts.text"]["links"]["decoy"] == 5
    assert [(row["needles"], row["recall"]) for row in report["by_depth"].values()] == [(1, 0)] * 5
    again = ("needles", "generate", "world.json", "--out", "needles.jsonl", "--seed", 1)
    assert "holds other cases" in project.seatrial(*again, exit_code=2).stderr


def test_end_states_agree_with_workbench(tmp_path, public_data):
    rows = list(workbench.replay(public_data / "workbench", tmp_path, runs=["gpt-4_all"]))
    assert len(rows) == 170
    for name in ("correct", "side_effects"):
        assert sum(theirs[name] == ours[name] for _, theirs, ours, _ in rows) >= 0.98 * len(rows)
