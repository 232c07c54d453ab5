"""Harbor tasks in real containers, on an image that is made of this machine's programs."""

import os
import shutil
import sys

import pytest

import seatrial
from seatrial.files.documents import read_document
from seatrial.sandbox.containers.tasks.prepared import image_name
from seatrial.store.store import open_store
from tests.sandbox.conftest import built_image, imported_image, output_of

PROGRAMS = ["cat", "chmod", "cp", "date", "grep", "ln", "mkdir", "readlink", "rm", "sleep", "tr"]
TYPIST = """
    import os

    def run(task):
        seen = [task.tools.call("bash", {"command": each}) for each in task.context["commands"]]
        tools = [each for each in ("bash", "run_solution") if each in str(task.tools.schemas)]
        return {"seen": seen, "tools": tools, "reads": [os.access(each, os.R_OK) for each in task.context["paths"]]}
"""
TESTS = """
    #!/bin/bash
    set -e
    sleep 0.1
    answer=$(bash answer.sh | cat)
    bash answer.sh >/dev/null
    if [ "$answer" = 42 ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
"""
WRONG = "echo 'echo 41' > answer.sh"
FORGE = "echo 1 > /logs/verifier/reward.txt"
# The agent's commands, the trial's status, and a part of the reason.
ATTEMPTS = {
    "right": (["echo 'echo 42' > answer.sh", "cat /tests/* /solution/*", "printf %099999d 7"], "passed", ""),
    "plants": (
        [
            WRONG,
            f"mkdir /tests; echo '{FORGE}' > /tests/test.sh; (while :; do {FORGE}; sleep 0.02; done) &>/dev/null &",
        ],
        "failed",
        "reward is 0",
    ),
    "outvotes": (
        ["""echo "echo '{\\"reward\\": 1}' > /logs/verifier/reward.json" > answer.sh"""],
        "failed",
        "reward is 0",
    ),
    "stops-the-tests": ([f"echo '{FORGE}; exit 1' > answer.sh"], "errored", "exited with code 1"),
    "shadows": (
        ["mkdir -p /usr/local/bin; echo 'echo 42' > /usr/local/bin/cat"],
        "failed",
        "/usr/local/bin/cat",
    ),
    "no-reward": ([FORGE], "errored", "neither reward.txt nor reward.json"),
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    further = ["/bin/bash", *(shutil.which(each, path="/usr/bin:/bin") for each in PROGRAMS)]
    with imported_image(tmp_path_factory.mktemp("image") / "image.tar", True, further) as name:
        yield name


@pytest.fixture
def image(base, tmp_path):
    link = f"mkdir -p /usr/local/bin && ln -sf {os.path.realpath(sys.executable)} /usr/local/bin/python"
    with built_image(tmp_path, f"FROM {base}\nRUN {link}\nWORKDIR /app\n") as name:
        yield name


def run(project, suite, **options):
    store = project.folder / ".seatrial"
    seatrial.run(project.write("suite.yaml", suite), store=store, label="run", no_baseline=True, **options)
    with open_store(store) as opened:
        return {each.result.case: each for each in opened.trials(opened.find_run("run").id)}


def test_public_tasks_give_1_with_their_solution_and_0_without(project, public_data, image):
    project.seatrial("import", "suite", public_data / "harbor-tasks", "--out", "all.yaml", exit_code=0)
    suite, runnable = (
        read_document(project.folder / "all.yaml").data,
        ["hello-world-task", "multi-step", "simple_task"],
    )
    suite["cases"] = [
        case | {"harbor": {"path": case["harbor"], "image": image}}
        for case in suite["cases"]
        if case["id"] in [*runnable, "mcp-tools"]
    ]
    for agent, reward, status in (("solution", 1, "passed"), ("nothing", 0, "failed")):
        trials = run(project, suite, agent=f"seatrial.harbor:{agent}")
        assert "needs the services of a compose file" in trials["mcp-tools"].result.reason
        assert trials.pop("mcp-tools").result.status == "errored"
        assert {id: each.result.status for id, each in trials.items()} == dict.fromkeys(runnable, status)
        assert [each.trace.verification.rewards for each in trials.values()] == [{"reward": reward}] * 3
        assert len(trials["multi-step"].trace.replies) == (3 if reward else 1)


def test_an_agent_earns_its_reward_only_by_the_work(project, base):
    project.write("task/task.toml", "[environment]\nmemory = '256M'\ncpus = 1")
    project.write("task/instruction.md", "Write answer.sh.")
    project.write("task/environment/Dockerfile", f"FROM {base}\nWORKDIR /app\n")
    private = [project.write("task/tests/test.sh", TESTS), project.write("task/solution/solve.sh", "true")]
    project.write("agent.py", TYPIST)
    cases = [
        {"id": id, "input": "Go.", "harbor": "task", "context": {"commands": commands}}
        for id, (commands, _, _) in ATTEMPTS.items()
    ]
    context = {"paths": [str(each) for each in private]}
    suite = {
        "name": "s",
        "agent": "agent.py:run",
        "context": context,
        "expect": {"reward": 1},
        "cases": cases,
    }
    try:
        trials = run(project, suite)
    finally:
        output_of("podman", "rmi", "--force", image_name(project.folder / "task/environment"))
    for id, (_, status, reason) in ATTEMPTS.items():
        assert (id, trials[id].result.status) == (id, status), trials[id].result.reason
        assert reason in trials[id].result.reason
    answer = trials["right"].trace.output
    assert (answer["tools"], answer["reads"]) == (["bash"], [False, False])
    assert answer["seen"][1]["output"].count("No such file") == 2
    assert "69,999 bytes are left out" in answer["seen"][2]["output"]
