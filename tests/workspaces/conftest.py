import sys

import pytest

AGENT = """
    import os
    import subprocess


    def run(task):
        os.environ["AGENT_FOLDER"] = os.path.dirname(__file__)
        done = subprocess.run(["sh", "-c", task.input], capture_output=True, text=True)
        return done.stdout + done.stderr
"""
CHECK = "import sys; sys.path.insert(0, '.'); from src import tax; sys.exit(tax.due(100) != 20)\n"


@pytest.fixture
def shop(project):
    """Writes a suite whose agent runs each case's input as a shell script, in a workspace with a bug."""
    project.write("agent.py", AGENT)
    project.write("shop/src/tax.py", "def due(net):\n    return net * 0.02\n")
    project.write("shop/tests/test_tax.py", "from src import tax\n\ndef test(): assert tax.due(0) == 0\n")
    project.write("shop/docs/a/notes.txt", "notes\n")
    project.write("hidden/check.py", CHECK)

    def write(cases, **keys):
        listed = [{"id": id, "input": script, "expect": expect} for id, (script, expect) in cases.items()]
        return project.write(
            "suite.yaml",
            {"name": "shop", "agent": "agent.py:run", "workspace": "shop", "cases": listed} | keys,
        )

    write.verify = {"command": [sys.executable, "-S", "check.py"], "add": "hidden"}
    write.fix = "sed -i s/0.02/0.2/ src/tax.py"
    return write


@pytest.fixture
def run(project):
    """Runs the suite, one trial after another in one slot, and returns its trials by case."""

    def trials(*options, exit_code=None):
        report = project.json(
            "run", "suite.yaml", "--concurrency", 1, "--no-baseline", *options, exit_code=exit_code
        )
        trials.id = report["run"]
        return {each["case"]: each for each in project.trials(report["run"])}

    return trials
