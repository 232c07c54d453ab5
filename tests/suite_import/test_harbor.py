import json

import pytest

from seatrial.core.errors import InputError
from seatrial.files.harbor_task import read_task
from seatrial.sandbox.containers.tasks.programs import replaced_program
from seatrial.sandbox.containers.tasks.rewards import read_rewards
from seatrial.suites.digests import describe_cases
from seatrial.suites.load import load_suite, parse_suite
from seatrial.suites.untrusted import untrusted_errors
from tests.result_import.test_import import in_project, seatrial  # noqa: F401

FILES = {"task.toml": "", "instruction.md": "Go.", "environment/Dockerfile": "FROM x", "tests/test.sh": ""}


@pytest.fixture
def task(project):
    def write(changes=(), name="task"):
        for file, text in (FILES | dict(changes)).items():
            if text is not None:
                project.write(f"{name}/{file}", text)
        return project.folder / name

    return write


def converted(path, *flags):
    notes = json.loads(seatrial("import", "suite", path, "--out", "suite.yaml", "--json", *flags))
    return {case.id: case for case in load_suite("suite.yaml").cases}, notes


def test_the_public_tasks_convert(public_data):
    cases, notes = converted(public_data / "harbor-tasks", "--network")
    assert len(cases) == 9
    assert {id for note in notes["unconverted"] for id in note["cases"]} == {
        "mcp-tools",
        "multi-container",
        "simulated-user",
    }
    assert [id for id, case in cases.items() if not case.harbor.network] == ["simple_task"]
    assert (cases["hello-world-task"].timeout, cases["hello-world-task"].difficulty) == (300, "easy")
    assert "`steps.artifacts`" in [note["what"] for note in notes["left_out"]]


def test_a_task_gets_no_network_unasked_and_no_canary(task):
    folder = task({"instruction.md": "<!-- a CANARY line -->\n# canary 2\n\n# Title\nGo."})
    cases, _ = converted(folder / "task.toml")
    assert (cases["task"].input, cases["task"].harbor.network) == ("# Title\nGo.", False)


@pytest.mark.parametrize(
    "toml", ['[environment]\nnetwork_mode = "allowlist"', '[agent]\nnetwork_mode = "no-network"']
)
def test_a_narrow_network_is_never_widened(task, toml):
    cases, notes = converted(task({"task.toml": toml}), "--network")
    assert not cases["task"].harbor.network
    assert any("only some hosts" in note["what"] for note in notes["changed"])


def test_a_task_never_reads_this_machines_variables(task, monkeypatch):
    monkeypatch.setenv("KEY", "secret")
    found = read_task(task({"task.toml": '[verifier.env]\nA = "${KEY:-none}"\nB = "${KEY}"'}))
    assert found.steps[0].verifier_env == {"A": "none", "B": ""}
    assert found.unsupported == ("this machine's variable KEY",)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task.toml": "[agent"}, "task.toml: This is not a Harbor task"),
        ({"task.toml": "[agent]\ntimeout_sec = 'soon'"}, "agent.timeout_sec"),
        ({"task.toml": "[[steps]]\nname = '../x'"}, "named after its folder"),
        ({"task.toml": None}, "task.toml"),
        ({"tests/test.sh": None}, "no tests/test.sh"),
        ({"environment/Dockerfile": None}, "docker_image"),
        ({"instruction.md": "# canary\n"}, "instruction is empty"),
    ],
)
def test_a_broken_task_is_refused_and_not_skipped(task, changes, message):
    task(name="tasks/good"), task(changes, name="tasks/bad")
    assert message in seatrial("import", "suite", "tasks", "--out", "s.yaml", exit_code=2)


def suite_of(project, **keys):
    case = {"id": "a", "input": "Go.", "harbor": "task", "expect": {"reward": 1}} | keys
    return parse_suite({"name": "s", "cases": [case]}, project.folder)


def test_a_case_changes_with_its_tests_but_not_with_its_place(task, project):
    task(), task(name="moved"), task({"tests/test.sh": "exit"}, name="edited")
    suites = [suite_of(project, harbor=name) for name in ("task", "moved", "edited")]
    first, moved, edited = (describe_cases(suite, suite.cases)[0].digest for suite in suites)
    assert first == moved != edited
    assert [error.place for error in untrusted_errors(suites[0].cases[0])] == [("harbor",)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"expect": {"contains": "done"}}, "Nothing checks this task's tests"),
        ({"expect": {"reward": {}}}, "Nothing checks this task's tests"),
        ({"harbor": None}, "Only a task gives a reward"),
        ({"turns": ["More."]}, "a task has its own"),
        ({"tools": {"bash": {"returns": 1}}}, "Rename"),
    ],
)
def test_a_case_must_fit_its_task(task, project, keys, message):
    task()
    with pytest.raises(InputError, match=message):
        suite_of(project, **keys)


@pytest.mark.parametrize(
    ("name", "text"),
    [("other", "1"), *(("reward.txt", each) for each in ("", "nan", "inf", "yes", "0\n1", "1" * 70_000))]
    + [
        ("reward.json", each)
        for each in ("{}", "1", '{"a": true}', '{"a": "1"}', '{"a": 1e999}', '{"a": NaN}')
    ],
    ids=lambda value: value[:12],
)
def test_an_unreadable_reward_is_no_reward(project, name, text):
    with pytest.raises(ValueError, match="reward"):
        read_rewards(project.write(f"logs/{name}", text).parent, project.folder)


def test_a_link_is_no_reward(project):
    (project.folder / "reward.txt").symlink_to(project.write("one", "1"))
    with pytest.raises(ValueError, match="not a plain file"):
        read_rewards(project.folder, project.folder)


@pytest.mark.parametrize(
    ("diff", "named"),
    [
        ("C /usr\nC /usr/bin\nA /usr/bin/new\nC /etc", None),
        ("C /usr\nC /usr/bin\nD /usr/bin/cat", "/usr/bin/cat"),
        ("C /usr\nC /usr/bin", "/usr/bin,"),
    ],
)
def test_only_a_change_to_a_program_of_the_tests_counts(diff, named):
    found = replaced_program({"/usr/bin/cat": "cat"}, diff)
    assert named in found if named else found is None
