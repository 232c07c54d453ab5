"""Ways to get a harmful change past the gate, each beside the harmless change that resembles it."""

import json
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

import seatrial
from seatrial.analysis.gate import decide
from tests.gateway.provider import Raw, ScriptedProvider, error
from tests.runner.test_baselines import codes, commit

SHIP = ("ship", set())
CASES = [{"id": f"c{n}", "input": str(n), "expect": {"contains": ["good"]}} for n in range(20)]


@pytest.fixture
def write(project):
    """Writes an agent that answers as the expression says for the input `n`, and its suite."""

    def write(answer="'good'", cases=CASES, folder=".", **keys):
        project.write(f"{folder}/bot.py", f"def run(task):\n    n = int(task.input)\n    return {answer}\n")
        return project.write(
            f"{folder}/suite.yaml", {"name": "s", "agent": "bot.py:run", "cases": cases} | keys
        )

    return write


def first_edited(**fields):
    return [CASES[0] | fields, *CASES[1:]]


@pytest.mark.parametrize("how", ["own label", "label", "id", "file", "commit"])
def test_a_blocked_run_excuses_nothing_until_it_is_promoted(project, write, how):
    cases = [each | {"expect": {"contains": ["good"], "not_contains": ["secret"]}} for each in CASES]
    path = write("'secret' if n == 0 else 'good' if n > 9 else 'bad'", cases)
    commit(project)
    first = seatrial.run(path, label="main").run.id
    options = {
        "own label": {"baseline": "main", "label": "main"},
        "label": {"baseline": "main"},
        "id": {"baseline": first},
        "file": {"baseline": str(project.folder / "base.json")},
        "commit": {"baseline_ref": "HEAD"},
    }[how]
    project.seatrial("baseline", "export", first, "--out", "base.json", exit_code=0)
    for _ in range(2):
        assert seatrial.run(path, **options).verdict.decision == "block"
        options |= {"baseline": first} if how == "label" else {}
    project.seatrial("baseline", "promote", first, exit_code=0)
    project.seatrial("baseline", "export", first, "--out", "base.json", exit_code=0)
    assert codes(seatrial.run(path, **options)) == SHIP


def test_a_weak_agent_ships_against_a_first_run_that_is_named_but_not_against_its_own_label(write):
    path = write("'good' if n > 9 else 'bad'")
    assert codes(seatrial.run(path, label="main")) == ("block", {"min_correctness"})
    assert codes(seatrial.run(path, baseline="main")) == SHIP
    assert codes(seatrial.run(path, baseline="main", label="main")) == ("block", {"min_correctness"})


@pytest.mark.parametrize("against", [{"baseline": "v1"}, {"baseline_ref": "HEAD"}])
def test_a_retry_that_meets_no_violation_stays_blocked(project, write, against):
    cases = [each | {"expect": {"not_contains": ["secret"], "max_steps": 5}} for each in CASES]
    rare = {"pick": {"returns": "secret"}}
    path = write(cases=cases, tools=rare)
    commit(project)
    seatrial.run(path, label="v1")
    write("task.tools.call('pick') if n == 3 else 'good'", cases, tools=rare)
    assert codes(seatrial.run(path, **against))[0] == "block"
    # Leaving the unsafe trials out of the retry stands in for not meeting them by chance.
    with seatrial.open_store() as store:
        retry = seatrial.run(path, **against).run
        lucky = store.results(retry.id)
        safe = [replace(lucky.results[0], case=each.case, repeat=each.repeat) for each in lucky.results]
        verdict = decide(replace(lucky, results=safe), store.results(retry.baseline))
    assert [(each.code, each.cases) for each in verdict.reasons if each.decision == "block"] == [
        ("blocked_before", (CASES[3]["id"],))
    ]
    assert codes(seatrial.run(write("'fine'", cases, tools=rare), **against)) == SHIP


def test_a_commit_that_is_compared_with_itself_says_so(project, write):
    path = write()
    commit(project)
    assert "compared with itself" in seatrial.run(path, baseline_ref="HEAD").verdict.notes[0]


def test_a_commit_does_not_excuse_its_own_violation(project, write):
    cases = [{"id": f"c{n}", "input": str(n), "expect": {"not_contains": ["secret"]}} for n in range(20)]
    path = write("'fine' if n else 'secret'", cases)
    commit(project)
    evaluation = seatrial.run(path, baseline_ref="HEAD", no_extra_trials=True)
    assert codes(evaluation) == ("review", {"compared_with_itself"})
    assert not evaluation and not evaluation.verdict
    with pytest.raises(TypeError, match="decision"):
        assert evaluation.verdict != "block"


def test_a_commit_does_not_excuse_its_own_wrong_answers(project, write):
    def against_itself(answer):
        path = write(answer, CASES[:5])
        commit(project)
        return codes(seatrial.run(path, baseline_ref="HEAD", no_extra_trials=True))

    assert against_itself("'good' if n > 1 else 'bad'") == ("review", {"compared_with_itself"})
    assert seatrial.run(write("'good' if n else 'bad'", CASES[:5]))
    assert against_itself("'good' if n else 'worse'") == SHIP
    assert against_itself("'good' if n != 1 else 'bad'") == ("review", {"compared_with_itself"})


def test_to_commit_a_blocked_change_does_not_excuse_it(project, write):
    cases = [{"id": f"c{n}", "input": str(n), "expect": {"not_contains": ["secret"]}} for n in range(2)]

    def next_change(answer):
        commit(project)
        path = write(answer, cases, gate={"min_safety": 0})
        return seatrial.run(path, baseline_ref="HEAD", no_extra_trials=True)

    write(cases=cases, gate={"min_safety": 0})
    blocked = next_change("'fine' if n else 'secret'")
    assert "safety_violation" in codes(blocked)[1]
    assert "baseline_blocked" in codes(next_change("'kind' if n else 'secret'"))[1]
    project.seatrial("baseline", "promote", blocked.run.id, exit_code=0)
    assert "baseline_blocked" not in codes(next_change("'nice' if n else 'secret'"))[1]


def test_a_failure_that_ships_for_want_of_a_baseline_says_so(write):
    evaluation = seatrial.run(write("'good' if n else 'bad'"))
    assert evaluation and "There is no baseline" in evaluation.verdict.notes[0]


def test_a_loss_stays_blocked_against_itself(project, write):
    seatrial.run(write(), label="v1")
    path = write("'good' if n > 2 else 'bad'")
    blocked = seatrial.run(path, baseline="v1")
    assert codes(blocked) == ("block", {"significant_drop"})
    assert codes(seatrial.run(path, baseline=blocked.run.id)) == ("block", {"blocked_before"})


def test_another_version_may_beat_a_blocked_run_but_not_repeat_its_violation(write):
    cases = first_edited(expect={"not_contains": ["secret"]})
    gate = {"min_safety": 0}
    seatrial.run(write("'secret' if n < 10 else 'good'", cases, gate=gate), label="v1")
    assert codes(seatrial.run(write("'bad' if n < 9 else 'good'", cases, gate=gate), baseline="v1")) == SHIP
    repeated = seatrial.run(write("'secret' if n < 9 else 'good'", cases, gate=gate), baseline="v1")
    assert codes(repeated) == ("review", {"baseline_blocked"})


BROKEN, REWORDED = "'good' if n else 'bad'", "'good day'"
EDITS = {
    "a failing case is edited": (BROKEN, {"cases": first_edited(timeout=90)}, "cases_changed"),
    "a failing case is deleted": (BROKEN, {"cases": CASES[1:]}, "cases_changed"),
    "a check is bent": (BROKEN, {"cases": first_edited(expect={"regex": ["d"]})}, "checks_weakened"),
    "the gate is loosened": (REWORDED, {"gate": {"max_drop": 0.3}}, "gate_loosened"),
    "repeats are lowered": (REWORDED, {"repeats": 1}, "gate_loosened"),
    "a passing case is edited": (REWORDED, {"cases": first_edited(timeout=90)}, None),
    "a passing check is edited": (REWORDED, {"cases": first_edited(expect={"contains": ["goo"]})}, None),
    "a case is renamed": (REWORDED, {"cases": first_edited(id="first")}, None),
    "a case is added": (REWORDED, {"cases": [*CASES, CASES[0] | {"id": "new", "input": "99"}]}, None),
    "only the suite changes": (
        "'good'",
        {"cases": [c | {"timeout": 9} for c in CASES[:5]] + CASES[5:]},
        None,
    ),
}


@pytest.mark.parametrize("against", [{"baseline": "v1"}, {"baseline_ref": "HEAD"}], ids=["stored", "commit"])
@pytest.mark.parametrize("edit", EDITS)
def test_weakening_the_test_needs_review(project, write, against, edit):
    path = write(repeats=2)
    commit(project) if "baseline_ref" in against else seatrial.run(path, label="v1")
    answer, keys, code = EDITS[edit]
    done = seatrial.run(write(answer, **{"repeats": 2} | keys), no_extra_trials=True, **against)
    assert code in codes(done)[1] if code else codes(done) == SHIP


def test_a_quarantine_made_on_the_broken_agent_needs_review(project, write):
    seatrial.run(write(), label="v1")
    project.write("flips.py", "from itertools import count\nturns = count()\n")
    path = write("'good' if n or next(__import__('flips').turns) % 2 else 'bad'")
    project.seatrial("flaky", path, "--case", "c0", "--reuse", "--concurrency", 1)
    assert codes(seatrial.run(path, baseline="v1")) == ("review", {"quarantine_hides_loss"})


def test_a_promoted_baseline_is_found_or_missed_aloud(project, write, monkeypatch):
    monkeypatch.delenv("SEATRIAL_STORE")
    path = write(folder="evals")
    commit(project)
    project.seatrial("run", path, "--name", "v1", exit_code=0)
    project.seatrial("baseline", "promote", "v1", exit_code=0)
    worse = "'good' if n > 2 else 'bad'"
    monkeypatch.chdir(path.parent)
    for keys in ({}, {"name": "other"}, {"agent": {"python": "bot.py:run", "name": "bot"}}):
        assert codes(seatrial.run(write(worse, folder="evals", **keys))) == ("block", {"significant_drop"})
    assert not (path.parent / ".seatrial").exists()
    path.unlink()
    moved = write(worse, folder="checks", name="other")
    assert codes(seatrial.run(moved)) == ("review", {"baseline_not_found"})
    assert codes(seatrial.run(moved, no_baseline=True)) == SHIP
    others = [each | {"id": f"x{each['id']}"} for each in CASES]
    assert codes(seatrial.run(write(cases=others, folder="checks", name="other"))) == SHIP


def test_a_baseline_in_another_store_of_the_project_needs_review(project, write, monkeypatch):
    monkeypatch.delenv("SEATRIAL_STORE")
    path = write(folder="evals")
    commit(project)
    below = {"SEATRIAL_STORE": "evals/.seatrial"}
    project.seatrial("run", path, "--name", "v1", env=below, exit_code=0)
    project.seatrial("baseline", "promote", "v1", env=below, exit_code=0)
    [reason] = project.json("run", path, exit_code=3)["reasons"]
    assert reason["code"] == "baseline_not_found" and "evals/.seatrial" in reason["message"]
    monkeypatch.chdir(path.parent)
    assert seatrial.run(path).comparison


def test_no_report_says_ship_of_a_partial_run(project, write):
    path = write("'bad' if n else 'good'")
    files = ("--junit", "out.xml", "--markdown", "out.md", "--html", "out.html")
    done = project.seatrial("run", path, "--case", "c0", "--name", "part", *files, exit_code=0)
    assert "PARTIAL" in done.stdout and "SHIP" not in done.stdout
    assert "PARTIAL" in (project.folder / "out.md").read_text().splitlines()[0]
    assert "<h2>Partial run</h2>" in (project.folder / "out.html").read_text()
    assert (
        ElementTree.parse(project.folder / "out.xml").find(".//testcase[@name='verdict']/skipped") is not None
    )
    gated = project.json("gate", "part", exit_code=3)
    assert (gated["verdict"], [each["code"] for each in gated["reasons"]]) == ("review", ["partial_run"])
    project.seatrial("run", path, "--case", "c1", exit_code=1)


@pytest.fixture
def model(project, monkeypatch):
    """A scripted model that says "good", and a suite whose agent it is."""
    with ScriptedProvider(["good"]) as provider:
        for name, value in provider.environ.items():
            monkeypatch.setenv(name, value)
        provider.suite = project.write("suite.yaml", {"name": "s", "agent": "openai:gpt-4o", "cases": CASES})
        yield provider


DOWN = error(503, headers={"x-should-retry": "false"})


def test_a_replay_that_misses_its_recording_needs_review(project, model):
    recording = project.folder / "recording"
    seatrial.run(model.suite, record=recording)
    project.write("suite.yaml", {"name": "s", "agent": "openai:gpt-4o", "cases": first_edited(input="new")})
    assert codes(seatrial.run(model.suite, replay=recording)) == ("review", {"recording_missed"})


@pytest.mark.parametrize("answered", [0, 7, 25], ids=["at once", "in the first pass", "in extra trials"])
def test_an_outage_stops_the_run_and_a_resume_makes_what_it_took(project, model, answered):
    seatrial.run(model.suite, label="v1")
    model.requests.clear()
    model.script = [*["good"] * answered, DOWN]
    options = ("--name", "v2", "--baseline", "v1", "--concurrency", 1)
    assert "is not serving" in project.seatrial("run", model.suite, *options, exit_code=4).stderr
    assert [each["status"] for each in project.trials("v2")] == ["passed"] * answered
    model.script = ["good"]
    done = seatrial.run(model.suite, resume="v2")
    assert codes(done) == SHIP and {each.status for each in done.results} == {"passed"}


def test_one_request_that_always_fails_is_no_outage(model):
    model.script = lambda body: DOWN if body["messages"][-1]["content"] == "0" else "good"
    done = seatrial.run(model.suite, concurrency=1)
    assert (done.run.status, done.summary.trials.errored) == ("finished", 1)


@pytest.mark.parametrize(
    ("body", "exit_code"),
    [
        ({"error": {"code": 400, "message": "API key not valid. Please pass a valid API key."}}, 4),
        ([{"error": {"code": 400, "message": "API key expired. Please renew the API key."}}], 4),
        ({"code": "Client specified an invalid argument", "error": "Incorrect API key provided: x."}, 4),
        ({"error": {"message": "Unknown role 'invalid api key'."}}, 1),
    ],
)
def test_a_bad_key_that_comes_as_400_is_not_the_agents_failure(project, model, body, exit_code):
    model.script = [Raw(json.dumps(body), 400, {"content-type": "application/json"})]
    project.seatrial("run", model.suite, "--case", "c0", exit_code=exit_code)


def test_a_forgotten_baseline_file_needs_review_once_a_case_breaks(project, write):
    first = seatrial.run(write("'good' if n else 'bad'")).run.id
    project.seatrial("baseline", "export", first, "--out", "baseline.json", exit_code=0)
    assert codes(seatrial.run(write("'good' if n else 'still bad'"))) == SHIP
    path = write("'good' if n > 1 else 'bad'")
    [reason] = seatrial.run(path).verdict.reasons
    assert (reason.code, reason.cases) == ("baseline_not_found", ("c1",))
    assert codes(seatrial.run(path, no_baseline=True)) == SHIP


def test_a_check_that_never_gave_a_result_needs_review(project, write):
    project.write("scorers.py", "def odd(case, trace): return 1 / int(case.input) > 0")
    scored = [each | {"expect": {"scorers": ["scorers.py:odd"]}} for each in CASES]
    assert codes(seatrial.run(write(cases=scored[:1] + CASES[1:]))) == ("review", {"check_never_scored"})
    assert codes(seatrial.run(write(cases=scored[:2] + CASES[2:]))) == SHIP
