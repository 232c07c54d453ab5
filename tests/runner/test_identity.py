"""Old trials never stand for another version of the agent, and Seatrial's own files never count as a change."""

import os
import subprocess
import time

import pytest
import yaml

from seatrial.files import survey as surveys
from seatrial.runner.identity import _packages, _variables

READER = "import time\ndef run(task):\n    time.sleep(0.3)\n    return 'refund'\n"


@pytest.fixture
def cut_short(project, suite):
    """Start a run in a git repository, with its output redirected into the project, and stop it."""

    def start(**keys):
        project.write("slow.py", READER)
        project.write(".gitignore", "ignored.yaml\n")
        project.write("ignored.yaml", "model: good")
        project.write("goldens.json", "{}")
        project.write("scorers.py", "def ok(case, trace):\n    return True\n")
        keys |= {"agent": "slow.py:run", "hide": ["goldens.json"], "expect": {"scorers": ["scorers.py:ok"]}}
        suite(8, **keys)
        subprocess.run("git init -q && git add .", shell=True, cwd=project.folder, check=True)
        command = project.command(
            "run", "suite.yaml", "--name", "v", "--concurrency", 1, "--run-timeout", 0.1
        )
        with (
            (project.folder / "first.log").open("w") as log,
            (project.folder / "first.json").open("w") as out,
        ):
            assert (
                subprocess.run([*command, "--json"], cwd=project.folder, stdout=out, stderr=log).returncode
                == 3
            )

    return start


@pytest.mark.needs("git")
def test_a_resume_is_held_to_todays_gate(project, cut_short):
    cut_short()
    path = project.folder / "suite.yaml"
    project.write("suite.yaml", yaml.safe_load(path.read_text()) | {"gate": {"max_p99_latency_ms": 1e-6}})
    assert project.json("run", "suite.yaml", "--resume", "v")["verdict"] != "ship"


@pytest.mark.needs("git")
def test_a_resume_names_what_changed_and_ignores_our_own_output(project, cut_short):
    project.write(".env", "OPENAI_API_KEY=sk-madeup-wrong-1")
    cut_short(env={"PROMPT_KEY": "v1-good"}, env_file=".env")

    def refusal(**env):
        return project.seatrial("run", "suite.yaml", "--resume", "v", exit_code=2, env=env).stderr

    for name, old, new, said in [
        ("ignored.yaml", "good", "poor", "files of its project changed"),
        ("suite.yaml", "v1-good", "v2-poor", "variables changed"),
        ("goldens.json", "{}", "[]", "under `hide`"),
    ]:
        before = (project.folder / name).read_text()
        project.write(name, before.replace(old, new))
        assert said in refusal()
        project.write(name, before)
    assert "addresses changed" in refusal(OPENAI_BASE_URL="http://127.0.0.1:1/v1")
    project.write(".env", "OPENAI_API_KEY=sk-madeup-right-2")
    project.seatrial("export", "results", "v", "--out", "so-far.csv", exit_code=0)
    options = ["--concurrency", 16, "--run-timeout", 60, "--html", "r.html"]
    assert project.json("run", "suite.yaml", "--resume", "v", *options)["trials"]["passed"] == 8


def test_incremental_sees_a_library_outside_the_project_but_no_report(project, suite, tmp_path_factory):
    library = tmp_path_factory.mktemp("library")
    (library / "shared.py").write_text("ANSWER = 1")
    suite(2)

    def reused(*more):
        return project.json("run", "suite.yaml", "--incremental", *more, env={"PYTHONPATH": str(library)})[
            "reused"
        ]

    assert reused("--html", "out/r.html", "--junit", "out/r.xml", "--markdown", "r.md") == 0
    assert reused() == 2
    (library / "shared.py").write_text("ANSWER = 2")
    assert reused() == 0


def test_a_package_counts_by_its_code_and_not_by_its_version(project):
    def packages(record):
        project.write("lib/team-1.dist-info/RECORD", record)
        return sorted(_packages(project.folder / "lib"))

    first = packages("team.py,sha256=a,1\n../../bin/team,sha256=here,9\n")
    assert packages("team.py,sha256=a,1\n../../bin/team,sha256=there,9\n") == first
    assert (second := packages("team.py,sha256=b,1\n")) != first
    project.write("lib/copied_in.py", "A = 1")
    assert packages("team.py,sha256=b,1\n") != second


def test_a_secret_cannot_be_guessed_without_the_projects_files():
    digests = {_variables({"PIN": pin}, files) for pin in ("1234", "1235") for files in ("one", "two")}
    assert len(digests) == 4


def test_the_cache_spares_reads_but_sees_an_edit_that_keeps_size_and_time(
    project, monkeypatch, tmp_path_factory
):
    monkeypatch.setenv("SEATRIAL_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr(surveys, "_SETTLED_NS", 0)
    paths = [project.write(f"data/{number}.txt", "aaa") for number in range(400)]
    time.sleep(0.05)  # File times are coarse.
    first, read, real_read = surveys.survey(project.folder).files, [], surveys._read
    monkeypatch.setattr(surveys, "_read", lambda name, *rest: read.append(name) or real_read(name, *rest))
    status = paths[0].stat()
    paths[0].write_text("bbb")
    os.utime(paths[0], ns=(status.st_atime_ns, status.st_mtime_ns))
    second = surveys.survey(project.folder).files
    assert read == [name for name in first if first[name].content != second[name].content] == ["data/0.txt"]


@pytest.mark.parametrize(
    ("scorer", "edited"),
    [
        ("import agent as m", "agent.py"),
        ("import importlib\nm = importlib.import_module('rules')", "rules.py"),
    ],
)
def test_a_check_that_is_weakened_in_code_outside_its_digest_needs_a_review(project, suite, scorer, edited):
    def write(limit, answer):
        rules = f"LIMIT = {limit}\ndef is_short(text):\n    return len(text) < LIMIT\n"
        project.write("rules.py", rules if edited == "rules.py" else "")
        project.write("agent.py", f"{rules * (edited == 'agent.py')}def good(task):\n    return {answer!r}\n")

    def reasons():
        run = project.json("run", "suite.yaml", "--baseline", "first", "--no-extra-trials")
        return {each["code"] for each in run["reasons"]}

    project.write("scorers.py", f"{scorer}\ndef short(case, trace):\n    return m.is_short(trace.text)\n")
    suite(expect={"scorers": ["scorers.py:short"]})
    write(9, "yes")
    project.seatrial("run", "suite.yaml", "--name", "first", exit_code=0)
    write(9, "no")
    assert "checks_weakened" not in reasons()
    write(99, "far too long an answer")
    assert "checks_weakened" in reasons()
