"""Rerunning failures, and watching a case."""

import subprocess

import pytest

SECRET = "sk-live-0123456789abcdefghij"


def suite_of(project, cases, **more):
    project.write("suite.yaml", {"name": "s", "agent": "agent.py:run", "cases": cases} | more)


def wants(id, phrase, **more):
    return {"id": id, "input": id, "expect": {"contains": phrase}} | more


def test_failed_reruns_only_what_did_not_pass(project):
    project.write("agent.py", "def run(task):\n    assert task.input != 'crash'\n    return 'yes'\n")
    cases = [wants("ok", "yes"), wants("o*", "no", tags="t"), wants("crash", "yes")]
    suite_of(project, [*cases, wants("gone", "no")])
    project.seatrial("run", "suite.yaml", "--name", "v1", exit_code=1)
    suite_of(project, [*cases, wants("new", "no")])

    done = project.seatrial("run", "suite.yaml", "--failed", "v1", "--name", "v2", exit_code=1)
    assert "no longer has 1 case" in done.stderr
    assert {each["case"] for each in project.trials("v2")} == {"o*", "crash"}
    assert "part" in project.seatrial("baseline", "promote", "v2", exit_code=2).stderr

    project.write("agent.py", "def run(task):\n    return 'yes or no'\n")
    project.seatrial("run", "suite.yaml", "--failed", "v2", "--tag", "t", "--name", "v3", exit_code=0)
    assert [each["case"] for each in project.trials("v3")] == ["o*"]
    assert "every case passed" in project.seatrial("run", "suite.yaml", "--failed", "v3", exit_code=2).stderr


def test_live_shows_prints_and_calls_while_the_agent_still_runs(project):
    project.write(
        "agent.py",
        """
        import time

        def run(task):
            print("before \\x1b[2J")
            task.tools.call("lookup", {"id": 7})
            print("after")
            time.sleep(600)
        """,
    )
    suite_of(project, [wants("a", "x")], tools={"lookup": {"returns": "found"}}, timeout=60)
    command = project.command("run", "suite.yaml", "--case", "a", "--live")
    with subprocess.Popen(command, cwd=project.folder, stderr=subprocess.PIPE, text=True) as process:
        shown = []
        for line in process.stderr:
            shown.append(" ".join(line.split()))
            if "after" in line:
                process.terminate()
    story = ["user a", r"printed before \x1b[2J", "tool lookup(id=7)", "gave found", "printed after"]
    assert shown[shown.index("user a") :][:5] == story
    assert process.returncode == 130


@pytest.mark.parametrize("secret", [SECRET, f"first-line-of-it\n{SECRET}"])
def test_live_scrubs_a_secret_that_arrives_in_parts(project, secret):
    project.write(".env", f'API_KEY="{secret}"\n')
    project.write(
        "agent.py",
        f"""
        import time

        def run(task):
            secret = {secret!r}
            for part in ("key ", secret[:17], secret[17:], " end"):
                print(part, end="")
                time.sleep(0.05)
            task.tools.call("lookup", {{"key": secret}})
            return secret
        """,
    )
    suite_of(project, [wants("a", "x")], tools={"lookup": {"returns": 1}}, env_file=".env")
    done = project.seatrial("run", "suite.yaml", "--live", "--json", exit_code=1)
    assert "key [redacted] end" in done.stderr
    assert "a, repeat 0: failed" in done.stderr
    assert "sk-live" not in done.stderr
    assert "first-line" not in done.stderr


def test_held_out_cases_are_neither_shown_nor_rerun(project):
    project.write("agent.py", "def run(task):\n    print('heard', task.input)\n    return task.input\n")
    project.write("exam.json", [wants("hidden-question", "no")])
    project.seatrial("dataset", "publish", "exam", "exam.json", "--held-out", exit_code=0)
    suite_of(project, [wants("open", "no"), {"dataset": "exam@1"}, wants("last", "last")])
    done = project.seatrial("run", "suite.yaml", "--live", "--name", "v1", exit_code=1)
    assert (done.stderr.count("heard"), done.stderr.count("repeat 0")) == (2, 4)
    assert "hidden" not in done.stdout + done.stderr
    assert project.json("run", "suite.yaml", "--failed", "v1")["trials"]["total"] == 1
