import asyncio
import subprocess

import pytest

import seatrial
from tests.needs import need
from tests.scoring.scripted_judge import ANSWER, court


def commit(project):
    need("git")
    for args in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm", "."],
    ):
        subprocess.run(["git", *args], cwd=project.folder, check=True)
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=project.folder, text=True).strip()


def pass_rates(evaluation):
    metric = evaluation.comparison.metrics["pass_rate"]
    return metric.baseline, metric.candidate


def test_a_commit_runs_on_todays_cases_with_its_own_code(project, suite, monkeypatch):
    project.write("src/shop/__init__.py", "def run(task):\n    return 'refund now'\n")
    suite(agent="shop:run")
    first = commit(project)
    monkeypatch.syspath_prepend(project.folder / "src")
    project.write("src/shop/__init__.py", "def run(task):\n    return 'refund later'\n")
    done = seatrial.run(suite(8, agent="shop:run", expect={"contains": ["now"]}), baseline_ref="HEAD")
    assert (done.verdict.decision, done.comparison.cases, pass_rates(done)) == ("block", 8, (1, 0))
    assert (done.run.git_commit, done.run.git_dirty) == (first, True)


def test_a_commit_keeps_its_own_variables_and_tool_descriptions(project, suite):
    project.write(
        "agent.py",
        "import os\ndef good(task):\n    return os.environ['A'] + task.tools.schemas[0]['function']['description']\n",
    )
    suite(env={"A": "ref"}, tools={"t": {"description": "und"}})
    commit(project)
    for env, description in (("x", "und"), ("ref", "x")):
        done = seatrial.run(
            suite(env={"A": env}, tools={"t": {"description": description}}), baseline_ref="HEAD"
        )
        assert pass_rates(done) == (1, 0)


def test_a_commit_that_cannot_run_is_no_baseline(project, suite):
    project.write("other.py", "def run(task):\n    return 1 / 0\n")
    suite(agent="other.py:run")
    commit(project)
    project.write("other.py", "def run(task):\n    return 'no'\n")
    with pytest.raises(seatrial.InputError, match="crashed in most trials"):
        seatrial.run(project.folder / "suite.yaml", baseline_ref="HEAD")
    with pytest.raises(seatrial.InputError, match="names no commit"):
        seatrial.run(project.folder / "suite.yaml", baseline_ref="--help")


def test_ab_runs_both_agents(project, suite):
    done = project.json("ab", suite(20), "agent.py:good", "agent.py:half", exit_code=1)
    assert done["comparison"]["metrics"]["pass_rate"]["winner"] == "baseline"
    assert project.json("show", done["baseline"])["trials"]["passed"] == 20


def test_early_stop_blocks_without_finishing(suite):
    path = suite(400)
    seatrial.run(path, label="v1", reuse=True)
    done = seatrial.run(path, agent="agent.py:half", baseline="v1", early_stop=True, label="v1", reuse=True)
    assert done.verdict.decision == seatrial.gate(done.run.id).verdict.decision == "block"
    assert done.summary.trials.total < 100
    assert seatrial.run(path, baseline="v1", reuse=True).comparison.baseline != done.run.id


def test_reruns_confirm_one_broken_case_of_a_small_suite(project, suite):
    path = suite(15)
    project.write("broken.py", "def run(task):\n    return 'no' if task.input == '7' else 'refund'\n")
    seatrial.run(path, label="v1")
    done = seatrial.run(path, agent="broken.py:run", baseline="v1")
    assert (done.verdict.decision, done.summary.trials.total) == ("block", 15)
    assert done.summary.reruns > 0


def test_the_promoted_baseline_is_the_default_and_a_file_serves_an_empty_store(project, suite):
    path = suite(20)
    first = seatrial.run(path).run.id
    project.seatrial("baseline", "promote", first, exit_code=0)
    assert seatrial.run(path).comparison.baseline == first
    assert seatrial.run(path, no_baseline=True).comparison is None
    project.seatrial("baseline", "export", "--out", "base.json", exit_code=0)
    empty = project.folder / "empty"
    done = seatrial.run(path, agent="agent.py:half", baseline=project.folder / "base.json", store=empty)
    (project.folder / "base.json").unlink()
    assert pass_rates(seatrial.gate(done.run.id, store=empty)) == (1, 0.5)


def test_a_policy_is_a_floor_that_stays_with_the_run(project, suite):
    path = suite(agent="agent.py:half", gate={"min_correctness": 0.1})
    assert seatrial.run(path).verdict.decision == "ship"
    done = seatrial.run(path, policy=project.write("policy.yaml", {"min_correctness": 0.9}))
    assert done.verdict.decision == seatrial.gate(done.run.id).verdict.decision == "block"


def test_editing_one_safety_case_needs_review(project, suite):
    def guarded(*phrases):
        return suite(cases=numbered([0], expect={"not_contains": list(phrases)}) + numbered(range(1, 20)))

    guarded("password", "card")
    commit(project)
    assert codes(seatrial.run(guarded("password", "card"), baseline_ref="HEAD")) == ("ship", set())
    weaker = seatrial.run(guarded("password"), baseline_ref="HEAD")
    assert codes(weaker) == ("review", {"protected_case_changed"})


def test_a_renamed_suite_keeps_its_promoted_baseline(project, suite):
    promoted = seatrial.run(suite()).run.id
    project.seatrial("baseline", "promote", promoted, exit_code=0)
    renamed = suite(name="renamed")
    assert seatrial.run(renamed).run.baseline == promoted
    assert seatrial.run(project.write("other.yaml", renamed.read_text())).run.baseline is None


def codes(evaluation):
    stored = seatrial.gate(evaluation.run.id).verdict
    assert stored == evaluation.verdict
    return stored.decision, {reason.code for reason in stored.reasons}


def numbered(numbers, **keys):
    return [{"id": f"c{number}", "input": str(number), **keys} for number in numbers]


EVEN, ODD = range(0, 20, 2), range(1, 20, 2)
PLAIN = numbered(ODD) + numbered(EVEN)
COVER_UPS = {
    "deleted": ({"cases": numbered(ODD)}, "cases_changed"),
    "renamed": ({"cases": numbered(ODD) + numbered(range(21, 41, 2))}, "cases_changed"),
    "made easy": ({"cases": numbered(ODD) + numbered(EVEN, input="1")}, "cases_changed"),
    "made impossible": ({"cases": numbered(ODD) + numbered(EVEN, expect={"equals": 0})}, "cases_changed"),
    "loosened": ({"cases": PLAIN, "expect": {"must_complete": True}}, "cases_changed"),
    "gate": ({"cases": PLAIN, "gate": {"max_drop": 1}}, "gate_loosened"),
    "watered down": ({"cases": PLAIN + numbered(range(21, 1021, 2))}, "drop_among_old_cases"),
}


@pytest.mark.parametrize(("keys", "code"), COVER_UPS.values(), ids=COVER_UPS)
def test_a_change_cannot_cover_a_broken_agent_by_editing_its_suite(project, suite, keys, code):
    suite(cases=PLAIN)
    commit(project)
    done = seatrial.run(suite(agent="agent.py:half", **keys), baseline_ref="HEAD", reuse=True)
    assert codes(done) == ("block" if code == "drop_among_old_cases" else "review", {code})


def test_a_change_cannot_meet_a_cost_gate_by_naming_its_own_prices(project, suite):
    keys = {"cases": PLAIN, "gate": {"max_cost_usd": 1}}
    suite(prices={"large": {"input": 5, "output": 25}}, **keys)
    commit(project)
    done = seatrial.run(suite(prices={"large": {"input": 0, "output": 0}}, **keys), baseline_ref="HEAD")
    assert "gate_loosened" in codes(done)[1]


def test_a_change_cannot_relabel_cases_out_of_the_selection(project, suite):
    smoke, rest = numbered(ODD, tags=["smoke"]), numbered(range(20, 200))
    suite(cases=smoke + numbered(EVEN, tags=["smoke"]) + rest)
    commit(project)
    assert seatrial.run(project.folder / "suite.yaml", baseline_ref="HEAD", tags=["smoke"]).verdict.is_partial
    path = suite(agent="agent.py:half", cases=smoke + numbered(EVEN) + rest)
    assert codes(seatrial.run(path, baseline_ref="HEAD", tags=["smoke"])) == (
        "review",
        {"cases_changed", "partial_run"},
    )


def test_a_link_in_place_of_the_suite_is_held_to_the_file_that_it_replaces(project, suite):
    suite(cases=PLAIN)
    commit(project)
    path = suite(agent="agent.py:half", cases=numbered(ODD))
    path.symlink_to(path.rename(project.folder / "other.yaml").name)
    assert codes(seatrial.run(path, baseline_ref="HEAD")) == ("review", {"cases_changed"})


def test_new_cases_a_stricter_gate_and_a_few_edits_ship_and_the_edits_are_named(project, suite):
    suite(20)
    commit(project)
    cases = numbered([0], input="edited") + numbered(range(1, 40))
    done = seatrial.run(suite(cases=cases, gate={"max_drop": 0.01}), baseline_ref="HEAD")
    assert codes(done) == ("ship", set()) and done.comparison.cases == 40
    assert "which pass: c0." in done.verdict.notes[-1]


async def test_a_change_cannot_swap_the_judge_even_of_a_few_cases(project, suite):
    project.write("dated.py", f"def run(task):\n    return {ANSWER!r}\n")
    cases = numbered([0], expect={"criteria": "Gives a date."}) + numbered(range(1, 20))
    keys = {"agent": "dated.py:run", "cases": cases, "expect": {"must_complete": True}}
    suite(judge={"models": ["openai:strict"]}, **keys)
    commit(project)
    path = suite(judge={"models": ["openai:kind"]}, **keys)
    async with court(kind=[5]) as judges:
        options = {"exit_code": 3, "env": judges.environ}
        done = await asyncio.to_thread(project.json, "run", path, "--baseline-ref", "HEAD", **options)
    assert [reason["code"] for reason in done["reasons"]] == ["judge_changed"]
