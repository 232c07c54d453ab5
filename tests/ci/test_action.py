"""The Action's own gating step, run as a runner would, in a shallow clone of a local repository."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import seatrial
from tests.ci.github_api import TOKEN, github_api
from tests.conftest import Project
from tests.environments import install_seatrial, make_environment
from tests.needs import need

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
GOOD = "def run(task):\n    return 'refund'\n"
HALF = "def run(task):\n    return 'refund' if int(task.input) % 2 else 'no\\n::error::forged'\n"
CASES = [{"id": f"c{number}", "input": str(number), "critical": number == 1} for number in range(4)]
SUITE = {"name": "refunds", "agent": "agent.py:run", "expect": {"contains": ["refund"]}, "cases": CASES}


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    done = subprocess.run(
        ["git", *identity, *arguments], cwd=folder, capture_output=True, text=True, check=True
    )
    return done.stdout.strip()


class Hub:
    def __init__(self, folder, api):
        self.folder, self.api, self.origin = folder, api, Project(folder / "origin")
        self.origin.folder.mkdir()
        git(self.origin.folder, "init", "-q", "-b", "main")

    def commit(self, branch, files):
        folder = self.origin.folder
        if git(folder, "branch", "--show-current") != branch:
            git(folder, "switch", *([] if git(folder, "branch", "--list", branch) else ["-c"]), branch)
        for name, content in files.items():
            self.origin.write(name, content)
        git(folder, "add", ".")
        git(folder, "commit", "-qm", "Change")
        return git(folder, "rev-parse", "HEAD")

    def job(self, exit_code, checkout="change", event=None, python=sys.executable, **inputs):
        work = self.folder / "work"
        shutil.rmtree(work, ignore_errors=True)
        git(self.folder, "clone", "-q", "--depth=1", "-b", checkout, self.origin.folder.as_uri(), "work")
        if event is None:
            head = {"sha": git(self.origin.folder, "rev-parse", "change")}
            event = {"pull_request": {"number": 7, "base": {"ref": "main"}, "head": head}}
        files = {
            name: self.folder / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_EVENT_PATH")
        }
        for path, content in zip(files.values(), ("", "", json.dumps(event)), strict=True):
            path.write_text(content)
        given = {name: each.get("default") for name, each in ACTION["inputs"].items()}
        given |= {"suite": "suite.yaml", "token": TOKEN} | {
            key.replace("_", "-"): inputs[key] for key in inputs
        }
        step = ACTION["runs"]["steps"][-1]
        variables = {
            name: given[re.fullmatch(r"\${{ inputs\.(\S+) }}", text)[1]] for name, text in step["env"].items()
        }
        variables |= files | {
            "GITHUB_API_URL": f"http://127.0.0.1:{self.api.server_port}",
            "GITHUB_REPOSITORY": "shop/agent",
            "RUNNER_TEMP": self.folder,
            "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
            "no_proxy": "127.0.0.1",
        }
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(command, cwd=work, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == exit_code, done.stdout
        self.log, self.summary = done.stdout, files["GITHUB_STEP_SUMMARY"].read_text()
        return dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())


@pytest.fixture
def hub(tmp_path):
    need("git", "bash")
    with github_api() as api:
        made = Hub(tmp_path, api)
        made.base = made.commit("main", {"agent.py": GOOD, "suite.yaml": SUITE})
        yield made


def baseline_commit(run):
    with seatrial.open_store() as store:
        return store.find_run(store.find_run(run).baseline).git_commit


def test_it_compares_with_the_merge_base_and_keeps_one_comment(hub):
    hub.commit("change", {"agent.py": HALF})
    hub.commit("main", {"agent.py": HALF, "later.txt": "The target has moved on."})
    outputs = hub.job(1)
    assert outputs["verdict"] == "block" and baseline_commit(outputs["run"]) == hub.base
    assert sorted(os.listdir(outputs["reports"])) == ["junit.xml", "report.html", "summary.md"]
    [comment] = hub.api.comments
    assert "BLOCK" in hub.summary and hub.summary in comment["body"]
    first, *_, last = hub.log.splitlines()
    assert last == f"::{first.removeprefix('::stop-commands::')}::"

    copies = [{"id": number, "body": comment["body"], "user": {"type": "User"}} for number in range(120)]
    hub.api.comments[:] = [*copies, comment | {"id": 120}]
    head = hub.commit("change", {"agent.py": f"{GOOD}# Fixed.\n"})
    assert hub.job(0)["verdict"] == "ship"
    assert ["SHIP" in each["body"] for each in hub.api.comments] == [False] * 120 + [True]
    assert head in hub.api.comments[-1]["body"]

    hub.commit("change", {"agent.py": "import absent\n"})
    assert hub.job(2) == {}
    assert len(hub.api.comments) == 121 and "No verdict" in hub.api.comments[-1]["body"]


def test_a_merge_commit_is_compared_with_the_target_that_it_merges(hub):
    hub.commit("change", {"notes.txt": "Harmless."})
    tip = hub.commit("main", {"later.txt": "The target has moved on."})
    git(hub.origin.folder, "switch", "-c", "merge")
    git(hub.origin.folder, "merge", "-m", "Merge", "change")
    assert baseline_commit(hub.job(0, checkout="merge")["run"]) == tip
    hub.job(2, checkout="main")
    assert "would gate other code" in hub.summary


def test_a_change_cannot_lower_its_own_gate(hub):
    hub.commit(
        "change", {"agent.py": HALF, "suite.yaml": SUITE | {"gate": {"max_drop": 1}}, "floors.yaml": {}}
    )
    hub.commit("main", {"floors.yaml": {"min_correctness": 0.9}})
    hub.job(1)
    assert "The pass rate dropped 50.0 points" in hub.summary
    hub.job(1, policy="floors.yaml")
    assert "min_correctness is 90%" in hub.summary


def test_deleting_a_critical_case_needs_review_which_may_pass_the_job(hub):
    hub.commit("change", {"suite.yaml": SUITE | {"cases": CASES[2:]}})
    assert hub.job(3)["verdict"] == "review"
    assert "Cases: c1" in hub.summary and "c0, c1" in hub.summary
    assert hub.job(0, fail_on_review="false", token="read-only")["verdict"] == "review"
    assert "pull-requests: write" in hub.log


@pytest.mark.parametrize("options", ["", "--no-baseline"])
def test_the_review_for_an_edited_critical_case_is_stored_with_the_run(hub, options):
    cases = [case | {"input": "3"} if case["critical"] else case for case in CASES]
    hub.commit("change", {"suite.yaml": SUITE | {"cases": cases}})
    run = hub.job(3, options=options)["run"]
    assert hub.summary.count("critical or safety case") == 1
    shown = Project(hub.folder / "work").json("show", run)
    reasons = {each["code"]: each["cases"] for each in shown["reasons"]}
    assert (shown["verdict"], reasons) == (
        "review",
        {"protected_case_changed": ["c1"]},
    )


def test_deleting_ordinary_cases_or_loosening_the_gate_needs_review(hub):
    hub.commit("change", {"agent.py": HALF, "suite.yaml": SUITE | {"cases": CASES[1::2]}})
    hub.job(3)
    assert "2 of the suite" in hub.summary
    hub.commit("change", {"agent.py": GOOD, "suite.yaml": SUITE | {"gate": {"max_drop": 1}}})
    hub.job(3)
    assert "loosens the gate" in hub.summary


@pytest.mark.parametrize(("keys", "said"), [({}, "critical or safety"), ({"name": "new"}, "the place of")])
def test_renaming_the_suite_hides_no_edit(hub, keys, said):
    hub.commit("change", {"new.yaml": SUITE | {"cases": CASES[2:]} | keys, "suite.yaml": "# Moved."})
    hub.job(3, suite="new.yaml")
    assert said in hub.summary


def test_a_new_suite_and_a_push_are_held_to_the_thresholds(hub):
    name = "$(touch ran) `touch ran`.yaml"
    hub.commit("change", {name: SUITE | {"name": "new"}, "agent.py": HALF})
    hub.job(1, suite=name, options="--name '$(touch ran)'")
    assert "has no such suite" in hub.summary and not (hub.folder / "work" / "ran").exists()
    hub.job(0, checkout="main", event={"repository": {"default_branch": "main"}})
    assert "this commit is on main" in hub.summary and len(hub.api.comments) == 1


def test_a_target_whose_gate_cannot_be_read_gives_no_verdict(hub):
    hub.commit("change", {"notes.txt": "Harmless."})
    tip = hub.commit("main", {"suite.yaml": SUITE | {"gate": {"min_safety": 2}}})
    hub.job(2)
    assert f"commit {tip[:10]} has it:\nsuite.yaml:1" in hub.log


def test_the_agent_runs_with_its_own_packages_and_none_of_ours(hub, monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    install_seatrial(hub.folder / "seatrial-tool")
    make_environment(hub.folder / "pinned", numpy="VERSION = 'pinned'")
    hub.commit("change", {"agent.py": f"import numpy\nassert numpy.VERSION == 'pinned'\n{GOOD}"})
    assert hub.job(0, python=hub.folder / "pinned/bin/python")["verdict"] == "ship"


def test_no_expression_is_pasted_into_a_script():
    assert not any("${{" in step["run"] for step in ACTION["runs"]["steps"])


@pytest.mark.needs("actionlint", "git")
def test_actionlint_passes_the_example_and_its_use_of_the_action(project):
    git(project.folder, "init", "-q")
    shutil.copy(ROOT / "action.yml", project.folder)
    example = (ROOT / "examples" / "ci" / "github.yml").read_text()
    local = example.replace("OWNER/seatrial@main", "./")

    def lint(workflow):
        project.write(".github/workflows/agent.yml", workflow)
        done = subprocess.run(["actionlint"], cwd=project.folder, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    # It does not look inside an action, so the conditions of ours are put to it as a workflow's.
    steps = [{"if": step["if"], "run": "ls"} for step in ACTION["runs"]["steps"] if "if" in step]
    conditions = {"on": "push", "jobs": {"a": {"runs-on": "ubuntu-latest", "steps": steps}}}
    assert lint(yaml.safe_dump(conditions)) == lint(example) == lint(local) == (0, "")
    assert '"fail-on-reviews" is not defined' in lint(local.replace("fail-on-review", "fail-on-reviews"))[1]


def test_a_maintainer_accepts_a_review_of_one_commit(hub):
    hub.api.roles |= {"ann": "maintain", "bob": "triage", "eve": "read", "ned": "outage"}

    def say(login, body, edited="00"):
        times = {"created_at": "2027-01-02T10:00:00Z", "updated_at": f"2027-01-02T10:00:{edited}Z"}
        user = {"login": login, "type": "User"}
        hub.api.comments.append({"id": len(hub.api.comments), "body": body, "user": user} | times)

    def job(exit_code):
        return hub.job(exit_code, options="--no-extra-trials")

    hub.commit("change", {"suite.yaml": SUITE | {"gate": {"max_drop": 0.5}}})
    job(3)
    [command] = re.findall(r"^/seatrial accept .* (?=REASON$)", hub.api.comments[0]["body"], re.M)
    assert "--reason" not in hub.summary
    for login in ("bob", "eve", "stranger"):
        say(login, command + "Trust me.")
    say("ann", command + "REASON")
    say("ann", command + "Words that another put here.", edited="09")
    say("ann", f"> {command}Quoted.")
    say("ann", command.rsplit(" ", 2)[0] + " cases_changed Another kind.")
    assert job(3)["accepted-by"] == "" and "it was edited" in hub.summary and "new kind" in hub.summary
    say("ned", command + "GitHub cannot say who I am.")
    job(3)
    assert "No acceptance could be checked" in hub.summary

    say("ann", command + "That case\r\nwas @wrong.")
    outputs = job(0)
    assert (outputs["verdict"], outputs["accepted-by"]) == ("ship", "ann")
    assert "That case was `@wrong.`" in hub.api.comments[0]["body"] and "Waived" in hub.summary

    hub.commit("change", {"notes.txt": "A new push."})
    job(3)
    assert "another commit" in hub.summary
