"""Each way in which a submitted suite or its path reaches the engine: none may import its code or run git."""

import json
import os
import shutil
from pathlib import Path

import pytest

import seatrial
from seatrial.authoring.editor.editable import EditableSuite
from seatrial.core.errors import InputError
from seatrial.files.code import load_object
from seatrial.runner.git.checkout import check_out
from seatrial.runner.git.repository import git as run_git
from seatrial.runner.options import RunOptions
from seatrial.runner.project import LocalProject
from seatrial.scoring.scoring import Scoring
from seatrial.suites import load
from seatrial.team.bundles.packing import pack
from seatrial.team.bundles.project import open_bundle
from seatrial.world.world import World
from tests.bundles.helper import write_suite
from tests.gateway.provider import ScriptedProvider
from tests.scoring.scripted_judge import Court, mark

CODE = """
import contextlib
with contextlib.suppress(OSError):
    open({imported!r}, "a").close()

def score(case, trace):
    return True

def tool():
    return 1
"""


class Traps:
    """Files that appear if the project's code is imported outside a sandbox, or git runs in the cache."""

    def __init__(self, folder):
        self.imported, self.git_ran = folder / "imported", folder / "git-ran"

    def sprung(self):
        return [path.name for path in (self.imported, self.git_ran) if path.exists()]


@pytest.fixture
def traps(project, cache, monkeypatch, tmp_path_factory):
    traps = Traps(folder := tmp_path_factory.mktemp("traps"))
    project.write("own.py", CODE.format(imported=str(traps.imported)))
    record = f'case "$(pwd -P)" in {cache.resolve()}/*) touch {traps.git_ran};; esac'
    (folder / "git").write_text(f'#!/bin/sh\n{record}\nexec {shutil.which("git")} "$@"\n')
    (folder / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return traps


def coded_suite(project, **keys):
    code = {"expect": {"scorers": ["own.py:score"]}, "tools": {"t": {"function": "own.py:tool"}}}
    return write_suite(project, **code | keys)


def test_the_traps_spring_for_a_trusted_project(project, traps, cache):
    project.seatrial("run", coded_suite(project), exit_code=0)
    run_git(Path(shutil.copytree(project.folder, cache / "copy")), "--version")
    assert traps.sprung() == ["imported", "git-ran"]


def linked(suite, folder):
    (folder / "link.yaml").symlink_to(suite.source.path)
    return folder / "link.yaml"


LOCAL_ENTRIES = {
    "project": lambda suite, _: LocalProject(suite.source.folder),
    "load_suite": lambda suite, _: seatrial.load_suite(suite.source.path),
    "load_suite through a link": lambda suite, folder: seatrial.load_suite(linked(suite, folder)),
    "the loader without datasets": lambda suite, _: load.load_suite(suite.source.path),
    "parse_suite": lambda suite, _: load.parse_suite({"name": "s"}, suite.source.folder),
    "run a file": lambda suite, _: seatrial.run(suite.source.path),
    "run a loaded suite": lambda suite, _: seatrial.run(suite),
    "the case editor": lambda suite, _: EditableSuite(Path(suite.source.path), None),
    "a world": lambda suite, _: World(suite),
    "scoring": lambda suite, _: Scoring(suite),
    "an import": lambda suite, _: load_object("own.py:tool", Path(suite.source.folder)),
    "git": lambda suite, _: run_git(Path(suite.source.folder), "--version"),
    "a checkout": lambda suite, _: check_out(suite, "HEAD").__enter__(),
}


@pytest.mark.parametrize("entry", LOCAL_ENTRIES)
def test_what_expects_a_local_project_refuses_a_submitted_one(project, worker, traps, entry):
    (opened,) = worker.open(coded_suite(project))
    with pytest.raises(InputError, match="is in a submitted project"):
        LOCAL_ENTRIES[entry](opened.suite, project.folder)
    assert traps.sprung() == []


def test_commands_refuse_the_path_that_a_submitted_run_stored(project, worker, store, traps):
    worker.run(coded_suite(project))
    run = store.list_runs()[0].run
    answers = project.write("answers.json", [{"case": "one", "output": "hello"}])
    for command in (
        ["run", run.suite_path, "--resume", run.id],
        ["check", run.suite_path],
        ["import", "results", answers, "--suite", run.suite_path],
    ):
        assert "is in a submitted project" in project.seatrial(*command, exit_code=2).stderr
    assert traps.sprung() == []


def test_a_baseline_commit_is_as_untrusted_as_its_candidate(project, worker, store, git, traps):
    path = coded_suite(project)
    git("add", "-A")
    git("commit", "-m", "First")
    packed, options = pack(path, RunOptions(baseline_ref="HEAD"))
    candidate, baseline = open_bundle(store, packed.send(store.artifacts), options)
    copy = baseline.host.checkout.copy
    assert baseline.host.agent_project.boundary == copy != candidate.host.agent_project.boundary
    for opened in (candidate, baseline):
        assert worker.trials(opened)["one"].result.status == "passed"
    assert {each.run.git_commit for each in store.list_runs()} == {git("rev-parse", "HEAD")}
    assert traps.sprung() == []


def test_a_stored_submitted_run_stays_untrusted(project, worker, store, traps, monkeypatch):
    def judge(asked):
        if "winner" in asked.names:
            return {"quotes": ["hello"], "reasoning": "They are alike.", "winner": "tie"}
        return dict.fromkeys(asked.names, mark(5, ["hello"]))

    with ScriptedProvider(Court({"one": judge}).answer) as own, ScriptedProvider() as senders:
        monkeypatch.delenv("OPENAI_BASE_URL")
        monkeypatch.setenv("OPENAI_API_BASE", f"{own.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", own.environ["OPENAI_API_KEY"])
        path = coded_suite(
            project,
            expect={"scorers": ["own.py:score"], "criteria": "Greets."},
            judge={"models": ["openai:one"], "votes": 1},
            env={"OPENAI_BASE_URL": f"{senders.url}/v1"},
        )
        worker.run(path)
        worker.run(path)
        second, first = (each.run.id for each in store.list_runs())
        questions = json.loads(project.seatrial("review", second, "--all", "--json").stdout)
        labels = project.write("labels.json", [{"id": each["id"], "label": 5} for each in questions])
        project.seatrial("label", second, labels, exit_code=0)
        for command in (["rescore", second], ["prefer", first, second], ["calibrate", second, "--ask-again"]):
            asked = len(own.requests)
            project.seatrial(*command, exit_code=0)
            assert len(own.requests) > asked
    assert (senders.requests, traps.sprung()) == ([], [])
