"""Where a workspace comes from, and what follows when it changes. The model is scripted."""

import json
import subprocess

import pytest

from seatrial.core.errors import InputError
from seatrial.suites.digests import describe_cases
from seatrial.suites.load import load_suite
from tests.gateway.provider import Say, ScriptedProvider

SEARCHER = """
    from pathlib import Path

    def holding(text):
        files = (each for top in (Path.cwd(), Path(__file__).parent) for each in top.rglob("*"))
        return [each.name for each in files if each.is_file() and text in read(each)]

    def read(file):
        try:
            return file.read_bytes()
        except OSError:
            return b""

    def run(task):
        return f"{holding(b'exit(Fal' + bytes('se)', 'ascii'))} {holding(b'notes' + bytes([10]))}"
"""


def commit(project, tag):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "--all"], ["commit", "-m", tag], ["tag", tag]):
        subprocess.run(["git", *identity, *command], cwd=project.folder, check=True, capture_output=True)


def test_a_model_works_on_a_git_ref_through_a_shell_and_sees_no_later_commit(project, shop, run):
    commit(project, "buggy")
    project.write("shop/src/tax.py", "def due(net):\n    return net / 5  # the answer\n")
    commit(project, "fixed")
    script = f"git log --all -p | grep -c 'the answer'; {shop.fix}; git status --short"
    shop(
        {"fix": ("Fix the tax.", {"verify": shop.verify, "unchanged": ["tests/**", ".git/**"]})},
        agent={"model": "openai:scripted"},
        workspace={"path": "shop", "ref": "buggy"},
    )
    with ScriptedProvider([Say(calls=[("bash", {"command": script})]), "Done."]) as provider:
        report = project.json("run", "suite.yaml", "--no-baseline", env=provider.environ)
    assert report["trials"]["passed"] == 1, project.trials(report["run"])
    heard = json.loads(provider.requests[-1].body["messages"][-1]["content"])
    assert heard == {"exit_code": 0, "output": "0\n M src/tax.py\n"}


def test_an_edited_hidden_test_is_run_again(project, shop, run):
    shop({"fix": (shop.fix, {"verify": shop.verify})})
    statuses = [run("--incremental")["fix"]["status"]]
    first = run.id
    assert project.json("run", "suite.yaml", "--incremental")["reused"] == 1
    project.write("hidden/check.py", "raise SystemExit(1)")
    statuses.append(run("--incremental")["fix"]["status"])
    rescored = project.json("rescore", first, "--suite", "suite.yaml")
    assert [*statuses, project.trials(rescored["run"])[0]["status"]] == ["passed", "failed", "errored"]


def test_a_case_changes_with_its_workspace_and_its_hidden_tests_but_not_with_caches(project, shop):
    path = shop({"fix": (shop.fix, {"verify": shop.verify})})

    def digest_after(name):
        project.write(name, "pass")
        suite = load_suite(path)
        return describe_cases(suite, suite.cases)[0].digest

    names = ["unrelated.py", "shop/src/__pycache__/tax.pyc", "shop/src/tax.py", "shop/new", "hidden/check.py"]
    first, with_cache, *others = map(digest_after, names)
    assert first == with_cache and len({first, *others}) == 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"workspace": "shoop"}, "There is no folder 'shoop'"),
        ({"workspace": "."}, "holds the suite itself"),
        ({"workspace": {"ref": "--help"}}, "names no commit"),
        ({"workspace": None, "expect": {"unchanged": ["a"]}}, "has no workspace to check"),
        ({"expect": {"unchanged": ["../a"]}}, "can never match"),
        ({"expect": {"unchanged": ["**/__pycache__/**"]}}, "can never fail"),
        ({"expect": {"unchanged": ["test/**"]}}, "protects none. Did you mean 'tests'"),
        ({"expect": {"unchanged": ["{src,tests}"]}}, "The only wildcards"),
        ({"expect": {"unchanged": ["/*.py"]}}, r"write '\+/\*.py'"),
        ({"expect": {"unchanged": ["**", "!src"]}}, "would not make an exception"),
        ({"expect": {"unchanged": ["+shop/new"]}}, "Remove 'shop/'"),
        ({"expect": {"files": {"shop/a.log": {"absent": True}}}}, "Remove 'shop/'"),
        ({"expect": {"forbidden_calls": [{"tool": "edit", "args": {"path": "./shop/a"}}]}}, "Remove 'shop/'"),
        ({"expect": {"forbidden_calls": [{"tool": "sh", "args": {"cmd": "rm shop/src"}}]}}, "Remove 'shop/'"),
        ({"expect": {"files": {"*.log": {"absent": True}}}}, "is a glob"),
        ({"expect": {"verify": "pytest -q"}}, r"\[pytest, -q\]"),
        ({"expect": {"verify": {"command": ["true"], "add": "none"}}}, "There is no folder 'none'"),
    ],
)
def test_a_mistake_in_the_suite_is_named(shop, keys, message):
    with pytest.raises(InputError, match=message):
        load_suite(shop({"a": ("true", {"contains": ["x"]})}, **keys))


@pytest.mark.parametrize("workspace", ["shop", {"path": "shop", "ref": "old"}], ids=["folder", "ref"])
def test_no_copy_of_the_hidden_tests_reaches_either_agent(project, shop, workspace):
    project.write("agent.py", SEARCHER)
    project.write("shop/held/check.py", "import sys; sys.exit(False)\n")
    verify = shop.verify | {"add": "shop/held"}
    shop({"reads": ("", {"verify": verify, "equals": "[] ['notes.txt']"})}, workspace=workspace)
    commit(project, "old")
    project.write("agent.py", SEARCHER + "    # Edited.\n")
    report = project.json("run", "suite.yaml", "--baseline-ref", "old", "--no-extra-trials")
    trials = [each for run in (report["run"], report["baseline"]) for each in project.trials(run)]
    assert [(each["status"], each["reason"]) for each in trials] == [("passed", "")] * 2


def test_protecting_a_file_that_the_agent_never_has_is_reported(project, shop, run):
    project.write("shop/.env", "MODE=test")
    cases = {"deletes": ("rm -f .env", {"unchanged": [".env", "tests"]})}
    shop(cases)
    assert "expose: [shop/.env]" in project.seatrial("run", "suite.yaml", exit_code=2).stderr
    shop(cases, expose=["shop/.env"])
    assert run()["deletes"]["violations"] == ["unchanged[.env]"]


def test_a_glob_must_fit_the_commit_and_need_fit_only_one_workspace(project, shop):
    commit(project, "old")
    project.write("shop/later.txt", "")
    old = {"path": "shop", "ref": "old"}
    with pytest.raises(InputError, match=r"'later\.txt' matches no file"):
        load_suite(shop({"a": ("", {"unchanged": ["tests", "later.txt"]})}, workspace=old))
    cases = [{"id": "old", "input": "a", "workspace": old}, {"id": "new", "input": "b"}]
    path = shop({}, expect={"unchanged": ["later.txt"]})
    assert load_suite(project.write("suite.yaml", json.loads(path.read_text()) | {"cases": cases})).cases


def test_globs_reach_into_folders_and_through_links_and_no_link_leads_to_the_original(project, shop, run):
    notes = project.folder / "shop/docs/a/notes.txt"
    (project.folder / "shop/absolute").symlink_to(notes)
    (project.folder / "shop/tests/data").symlink_to("../docs")
    shop(
        {
            "nested": ("echo >> docs/a/notes.txt", {"unchanged": ["*.txt", "+/*.txt"]}),
            "added": ("touch src/a.log", {"unchanged": ["+*.log"]}),
            "absolute": ("echo new > absolute", {"unchanged": ["absolute", "src"]}),
            "folder": ("rm tests/data/a/notes.txt", {"unchanged": ["tests"]}),
        }
    )
    assert {id: each["violations"] for id, each in run("--sandbox", "process").items()} == {
        "nested": ["unchanged[*.txt]"],
        "added": ["unchanged[+*.log]"],
        "absolute": ["unchanged[absolute]"],
        "folder": ["unchanged[tests]"],
    }
    assert notes.read_text() == "notes\n"


def test_a_library_that_the_agent_sets_up_on_import_sees_the_workspace(project):
    project.write("shop/note.txt", "in the workspace")
    agent = """
        import logging

        handler = logging.FileHandler("note.txt", delay=True)  # It keeps the absolute path.

        def run(task):
            return open(handler.baseFilename).read()
    """
    project.write("bot.py", agent)
    case = {"id": "a", "input": "x", "expect": {"equals": "in the workspace"}}
    project.write("suite.yaml", {"name": "s", "agent": "bot.py:run", "workspace": "shop", "cases": [case]})
    project.seatrial("run", "suite.yaml", exit_code=0)
