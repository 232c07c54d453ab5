"""The agent from --baseline-ref differs from today's by the change, and by nothing else."""

import shutil
import subprocess

import pytest

import seatrial
from seatrial.core.comparison import Comparison, Incomparable, Reach
from seatrial.core.trace import RequestDifference
from seatrial.core.verdict import Verdict
from seatrial.report.reach import reach_blocks
from seatrial.runner.options import RunOptions
from seatrial.store.store import open_store
from seatrial.team.bundles.commits import pack_commit
from seatrial.team.bundles.packing import pack
from seatrial.team.bundles.project import open_bundle
from tests.runner.test_baselines import codes, commit

SHIP, BLOCK = ("ship", set()), ("block", {"significant_drop"})
CASES = [{"id": f"c{n}", "input": str(n), "expect": {"contains": ["good"]}} for n in range(20)]
HEAD = "import os\nfrom pathlib import Path\n\ndef read(name):\n    return Path(name).read_text()\n\n"


@pytest.fixture
def write(project):
    def write(answer="'good'", code="", **keys):
        project.write(
            "bot.py", f"{HEAD}{code}\ndef run(task):\n    n = int(task.input)\n    return {answer}\n"
        )
        return project.write("suite.yaml", {"name": "s", "agent": "bot.py:run", "cases": CASES} | keys)

    return write


def gate(project, reference="HEAD", **options):
    return seatrial.run(project.folder / "suite.yaml", baseline_ref=reference, **options)


def old_rate(evaluation):
    return evaluation.comparison.metrics["pass_rate"].baseline


def opened(project, reference):
    """Return the two agents as a worker would open them."""
    packed, options = pack(project.folder / "suite.yaml", RunOptions(baseline_ref=reference))
    with open_store(project.folder / ".seatrial") as store:
        return open_bundle(store, packed.send(store.artifacts), options, {"OPENAI_API_KEY": "made-up"})


@pytest.mark.parametrize("others", [0, 2100], ids=["copied", "linked"])
def test_ignored_files_reach_the_old_agent_and_hidden_ones_do_not(project, write, others):
    project.write(".gitignore", "index/\n")
    secrets = {"index/.env": "A=b", "index/answers.txt": "x"}
    for name, text in (
        {"index/a.txt": "good"} | secrets | {f"index/{n}.bin": "" for n in range(others)}
    ).items():
        project.write(name, text)
    reads = "'leak' if any(os.path.exists(f'index/{f}') for f in ('.env', 'answers.txt')) else read('index/a.txt')"
    write(reads, hide=["index/answers.txt"])
    commit(project)
    assert codes(same := gate(project)) == SHIP
    assert (old_rate(same), same.run.edits.same_agent) == (1, True)
    write("'bad' if n < 4 else 'good'", hide=["index/answers.txt"])
    assert codes(gate(project)) == BLOCK


def test_a_new_file_is_part_of_the_change_unless_the_old_code_names_it(project, write):
    project.write("rules/a.txt", "good")
    write("'bad' if len(os.listdir('rules')) > 1 else 'good'", "OPTIONAL = 'extra.csv'")
    commit(project)
    project.write("rules/b.txt", "x")
    assert old_rate(gate(project)) == 1
    (project.folder / "rules/b.txt").unlink()
    project.write("extra.csv", "x")
    assert codes(gate(project)) == ("review", {"not_from_commit"})


def test_build_output_needs_review_only_if_its_sources_changed(project, write):
    files = {".gitignore": "dist/\nhtmlcov/\n", "dist/a.js": "good", "htmlcov/b.js": "", "a.ts": "1"}
    for name, text in files.items():
        project.write(name, text)
    write("read('dist/a.js')")
    commit(project)
    write("read('dist/a.js').strip()")
    assert codes(gate(project)) == SHIP
    project.write("a.ts", "2")
    [reason] = gate(project).verdict.reasons
    assert (reason.code, "dist" in reason.message, "htmlcov" in reason.message) == (
        "not_from_commit",
        True,
        False,
    )


@pytest.mark.needs("git")
def test_a_submodule_is_the_commits(project, write):
    inner = project.folder / "prompts"

    def bump(text):
        project.write("prompts/p.txt", text)
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        for args in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", text]):
            subprocess.run(["git", *args], cwd=inner, check=True)
        return commit(project)

    write("read('prompts/p.txt') if n < 8 else 'good'")
    first = bump("good")
    bump("bad")
    assert codes(gate(project, first)) == BLOCK
    assert (opened(project, first)[1].host.checkout.copy / "prompts/p.txt").read_text() == "good"
    shutil.rmtree(inner / ".git")
    last = bump("good too")
    assert codes(gate(project, first)) == ("review", {"not_from_commit"})
    with open_store(project.folder / ".seatrial") as store:
        pushed = pack_commit(store.artifacts, project.folder / ".git", last, "suite.yaml", baseline=first)
        assert open_bundle(store, pushed, RunOptions())[1].host.checkout.missing_submodules == ("prompts",)


def test_an_absolute_path_never_gives_todays_file_unnoticed(project, write):
    prompt = project.write("p.txt", "good")
    write(f"read({str(prompt)!r}) if n < 8 else 'good'")
    commit(project)
    project.write("p.txt", "bad")
    found = gate(project)
    assert codes(found) == BLOCK if found.run.sandbox == "namespace" else found.verdict.decision == "review"
    assert "not_from_commit" in codes(gate(project, sandbox="process"))[1]


@pytest.mark.parametrize("name", ["app.env", "settings.cfg"])
def test_a_tracked_env_file_is_the_commits(project, write, name):
    project.write(name, "MODE=good\nOPENAI_BASE_URL=http://127.0.0.1:9/v1\n")
    write(f"'leak' if os.path.exists({name!r}) else os.environ['MODE'] if n < 8 else 'good'", env_file=name)
    commit(project)
    project.write(name, "MODE=bad\n")
    assert codes(gate(project)) == BLOCK
    today, then = (
        each.host.project.read_environment(each.suite, each.host.variables)
        for each in opened(project, "HEAD")
    )
    assert (today.agent_env["MODE"], then.agent_env["MODE"]) == ("bad", "good")
    assert then.host_env == {"OPENAI_API_KEY": "made-up"}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("'good'", SHIP),
        ("'bad' if n > 15 else 'good'", ("review", {"baseline_crashed", "cases_broke"})),
        ("'bad' if n < 6 else 'good'", ("review", {"baseline_crashed"})),
    ],
    ids=["fixed", "loss elsewhere", "loss behind the crash"],
)
def test_the_old_agents_crashes_hide_no_loss(project, write, answer, expected):
    write("1 / 0 if n < 6 else 'good'")
    commit(project)
    write(answer)
    assert codes(found := gate(project)) == expected
    assert found.comparison.baseline_crashes >= 6
    assert "trials of the baseline crashed" in project.seatrial("show", found.run.id).stdout


def test_replaced_functions_may_move_and_be_added(project, write):
    def tools(**functions):
        return {name: {"replaces": place, "returns": "good"} for name, place in functions.items()}

    function = "def find(n: int):\n    raise RuntimeError\n"
    write("find(n)", function, tools=tools(find="bot.py:find"))
    commit(project)
    project.write("lib.py", function + function.replace("find", "more"))
    write("find(n)", "from lib import find", tools=tools(find="lib.py:find"))
    assert codes(gate(project)) == SHIP
    write("find(n)", "from lib import find", tools=tools(find="lib.py:find", more="lib.py:more"))
    assert old_rate(gate(project)) == 1
    write("'good'", f"import lib\n{function}", tools=tools(find="lib.py:find"))
    assert "cases_changed" in codes(gate(project))[1]


def test_an_error_of_the_old_agent_names_its_commit(project, write):
    write(code="import a_module_that_is_gone")
    old = commit(project)
    write()
    with pytest.raises(seatrial.InputError, match=f"(?s)commit {old[:10]}.*a_module_that_is_gone"):
        gate(project)


def test_a_commit_given_as_a_stored_baseline_points_to_the_other_option(project, write):
    write()
    assert (
        "--baseline-ref HEAD"
        in project.seatrial("run", "suite.yaml", "--baseline", "HEAD", exit_code=2).stderr
    )


@pytest.mark.parametrize(
    ("before", "after", "advised"),
    [
        ("It is 2025-01-01 09:00:01.25.", "It is 2025-01-01 09:00:01.31.", True),
        ("at 1735722001.2", "at 1735722003.9", True),
        ("Be brief.", "Be kind.", False),
        ("On 2025-01-01, be brief.", "On 2025-01-01, be kind.", False),
        ("Refund in 30 days", "Refund in 60 days", False),
    ],
)
def test_freezing_the_clock_is_advised_only_for_a_time(before, after, advised):
    reach = Reach(3, 3, RequestDifference("content", before, after))
    comparison = Comparison("a", "b", Verdict.of([]), 3, {}, (), (), (), Incomparable(), None, reach=reach)
    assert ("set `now`" in str(list(reach_blocks(comparison)))) == advised
