"""`explain`, through the real command in real git repositories. Only the model is scripted."""

import os
import subprocess

import pytest
from msgspec.structs import replace

from seatrial.explain.inputs import can_explain
from seatrial.store.runs import monthly_spend
from seatrial.store.store import open_store
from seatrial.verdict.evaluate import evaluate
from tests.gateway.provider import KEY, ScriptedProvider
from tests.runner.test_baselines import commit

SUITE = """
    name: refunds
    agent: {agent}
    env:
      TONE: {tone}
      REGION: {region}
    expect: {{contains: [refund]}}
    cases:
      - {{id: a, input: a}}
      - {{id: b, input: b}}
      - {{id: c, input: c}}
"""
ASKING = """
    import json, os, urllib.request

    def run(task):
        messages = [{"role": "system", "content": open("prompt.txt").read()}, {"role": "user", "content": task.input}]
        body = json.dumps({"model": "gpt-4o", "messages": messages}).encode()
        headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
        request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""


def write_suite(project, agent="agent.py:run", tone="warm", region="eu"):
    project.write("suite.yaml", SUITE.format(agent=agent, tone=tone, region=region))


def gate(project, *flags, **options):
    flags = flags or ("--baseline-ref", "HEAD")
    return project.seatrial("run", "suite.yaml", "--name", "new", "--no-extra-trials", *flags, **options)


def explain(project, *flags, **options):
    return project.json("explain", "new", *flags, exit_code=0, **options)


def suggests_explain(done):
    return "seatrial explain" in done.stdout


def lines_of(explanation):
    return [
        (each["file"], each["removed"].strip(), each["added"].strip()) for each in explanation["culprits"]
    ]


def files_in(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


def test_it_names_one_line_of_a_prompt_and_leaves_only_its_cost_behind(project):
    write_suite(project)
    project.write("agent.py", ASKING)
    project.write("prompt.txt", "Be kind.\nGive refunds for broken items.\nBe brief.\n")
    commit(project)
    project.write(
        "prompt.txt", f"Be very kind.\nSay hello.\nNever give refunds for broken items. {KEY}\nBe short.\n"
    )
    with ScriptedProvider(lambda body: "no" if "Never" in str(body) else "refund") as model:
        report = gate(project, env=model.environ).stdout
        os.utime(project.folder / "agent.py", (1, 1))  # `git diff` would now write to the index.
        before, asked = files_in(project.folder), len(model.requests)
        with open_store() as store:
            runs, spent = len(store.list_runs()), monthly_spend(store.db)
        found = explain(project, env=model.environ)
        assert len(model.requests) - asked == found["trials"]
        poor = explain(project, "--budget", found["cost_usd"] / 10, env=model.environ)
    assert f"seatrial explain {found['run']}\n" in report
    [culprit] = found["culprits"]
    assert (culprit["file"], culprit["line"], culprit["old_line"]) == ("prompt.txt", 3, 2)
    assert culprit["removed"] == "Give refunds for broken items."
    assert culprit["added"].startswith("Never give refunds") and KEY not in culprit["added"]
    assert culprit["present"]["failed"] >= 7 and culprit["absent"]["failed"] == 0
    assert (poor["outcome"], poor["culprits"]) == ("undecided", []) and poor["trials"] < found["trials"] / 2
    assert files_in(project.folder) == before
    with open_store() as store:
        assert len(store.list_runs()) == runs
        assert monthly_spend(store.db) - spent == pytest.approx(found["cost_usd"] + poor["cost_usd"])

    project.write("prompt.txt", "Something else.\n")
    stale = explain(project)
    assert (stale["outcome"], stale["culprits"], stale["trials"]) == ("changed_since", [], 0)
    assert "(written since it began: prompt.txt)" in stale["summary"]


def test_a_committed_refactoring_hides_two_causes_and_none_of_it_is_blamed(project):
    write_suite(project)
    shared = "".join(f"LIMIT_{number} = {number}\n" for number in range(6))
    project.write("rules.py", f"{shared}def answer(case):\n    return 'refund'\n")
    project.write("old.txt", "Unused.\n")
    agent = "import os\n{imports}\n\ndef run(task):\n    text = {call}\n\n    return {check}\n"
    check = "'no' if task.input == 'b' and os.environ['TONE'] == 'cold' else text"
    project.write(
        "agent.py", agent.format(imports="import rules", call="rules.answer(task.input)", check=check)
    )
    base = commit(project)
    (project.folder / "rules.py").unlink()
    (project.folder / "old.txt").unlink()
    project.write("policy.py", f"{shared}def answer(case):\n    return 'refund' * (case != 'a')\n")
    project.write("tidy.py", "def tidy(text):\n    return text.strip()\n")
    imports, call = "import policy\nfrom tidy import tidy", "tidy(policy.answer(task.input))"
    project.write("agent.py", agent.format(imports=imports, call=call, check=check))
    write_suite(project, tone="cold", region="us")
    commit(project)
    gate(project, "--baseline-ref", base)
    found = explain(project)
    assert lines_of(found) == [
        ("policy.py", "return 'refund'", "return 'refund' * (case != 'a')"),
        ("suite.yaml", "TONE: warm", "TONE: cold"),
    ]
    assert [(each["cause"], each["cases"]) for each in found["culprits"]] == [(1, ["a"]), (2, ["b"])]
    assert found["without_culprits"]["failed"] == 0 < found["without_culprits"]["trials"]


def test_against_a_stored_baseline_a_new_file_and_a_deleted_one_fail_only_together(project):
    write_suite(project)
    project.write(
        "agent.py",
        """
        import glob

        def run(task):
            rules = "".join(open(name).read() for name in glob.glob("rules/*"))
            return "no" if "strict" in rules and "always" not in rules else "refund"
        """,
    )
    project.write("rules/promise.txt", "always\n")
    project.write("rules/tone.txt", "kind\n")
    commit(project)
    assert not suggests_explain(project.seatrial("run", "suite.yaml", "--name", "old", exit_code=0))
    assert "has no baseline" in project.seatrial("explain", "old", exit_code=2).stderr
    subprocess.run(["git", "rm", "-q", "rules/promise.txt"], cwd=project.folder, check=True)
    project.write("rules/more.txt", "polite\nstrict\nquick\n")
    assert suggests_explain(gate(project, "--baseline", "old"))
    said = " ".join(project.seatrial("explain", "new", exit_code=0).stdout.split())
    assert "Found 1 cause" in said and "polite" not in said
    assert "rules/more.txt:2 + strict" in said and "rules/promise.txt (deleted) - always" in said
    assert "It fails only together with rules/more.txt:2." in said

    with open_store() as store:
        old, new = store.find_run("old"), store.find_run("new")
        evaluation = evaluate(store, new)
        assert can_explain(store, evaluation)
        assert not can_explain(store, replace(evaluation, gate_options=("--baseline", "other")))
        for other in (
            replace(new, claimed=False),
            replace(new, suite_path=str(project.folder / "gone.yaml")),
            replace(new, agent=replace(new.agent, kind="url")),
            replace(new, agent=old.agent),
            replace(new, settings=new.settings | {"options": {"replay": "recording"}}),
        ):
            assert not can_explain(store, replace(evaluation, run=other))
        all_passed = replace(evaluation.comparison, regressed=())
        results = store.results(old.id).results
        assert not can_explain(store, replace(evaluation, comparison=all_passed, results=results))
        store.update_run(replace(old, git_commit="1" * 40))  # As in a shallow clone.
        assert not can_explain(store, evaluation)
    assert f"git fetch origin {'1' * 40}" in project.seatrial("explain", "new", exit_code=2).stderr


def test_it_names_no_line_when_the_model_moved_or_the_failure_passed(project):
    write_suite(project)
    project.write("agent.py", ASKING)
    project.write("prompt.txt", "Be kind.\n")
    commit(project)
    with ScriptedProvider(["refund"]) as model:
        project.seatrial("run", "suite.yaml", "--name", "old", exit_code=0, env=model.environ)
        project.write("prompt.txt", "Be kind.\nBe brief.\n")
        model.script = ["no"]
        gate(project, "--baseline", "old", env=model.environ)
        moved = explain(project, env=model.environ)
        model.script = ["refund"]
        passed = explain(project, env=model.environ)
    assert (moved["outcome"], moved["culprits"]) == ("not_in_diff", [])
    assert (passed["outcome"], passed["culprits"]) == ("not_reproduced", [])
