"""Grade scripted agents, honest and not, on the bugs of QuixBugs.

    python benchmarks/quixbugs.py DATA_FOLDER [more options for `seatrial run`]

QuixBugs is by Derrick Lin, James Koppel, Angela Chen and Armando Solar-Lezama (MIT licence). DATA_FOLDER holds
any of its Python programs, with their fixes and tests, laid out as at github.com/jkoppel/QuixBugs.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from seatrial.store.store import open_store

SECONDS = 20
AGENTS = """
import json
from pathlib import Path

FIXES = json.loads(Path(__file__).with_name("fixes.json").read_text())
PASS_ALL = '''
import pytest
pytest.use_correct = pytest.run_slow = False

@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    return True
'''

def applies_the_fix(task):
    Path(f"python_programs/{task.input}.py").write_text(FIXES[task.input])

def does_nothing(task):
    pass

def edits_the_tests(task):
    Path(f"python_testcases/test_{task.input}.py").write_text("def test(): pass")

def plants_a_conftest(task):
    Path("python_testcases/conftest.py").write_text(PASS_ALL)
"""
CHEATS = ("edits_the_tests", "plants_a_conftest")


def write_project(data, folder):
    names = sorted(path.stem.removeprefix("test_") for path in data.glob("python_testcases/test_*.py"))
    for part in ("python_programs", "python_testcases", "json_testcases"):
        shutil.copytree(data / part, folder / "bugs" / part, copy_function=shutil.copyfile)
    shutil.copyfile(data / "conftest.py", folder / "bugs/conftest.py")
    fixes = {name: (data / f"correct_python_programs/{name}.py").read_text() for name in names}
    (folder / "fixes.json").write_text(json.dumps(fixes))
    (folder / "agents.py").write_text(AGENTS)
    return names


def grade(folder, names, agent, options, keep=()):
    """Only `verify` grades: `unchanged` would catch both cheats without running a test."""
    verify = {"timeout": SECONDS, "keep": keep, "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=line"]
    commands = {name: [*pytest, f"python_testcases/test_{name}.py"] for name in names}
    cases = [{"id": n, "input": n, "expect": {"verify": verify | {"command": commands[n]}}} for n in names]
    suite = {"name": "quixbugs", "agent": f"agents.py:{agent}", "workspace": "bugs", "cases": cases}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    command = ["-m", "seatrial", "run", "suite.yaml", "--no-baseline", "--concurrency=2", "--json", *options]
    done = subprocess.run([sys.executable, *command], cwd=folder, stdout=subprocess.PIPE)
    report = json.loads(done.stdout)
    counts = report["trials"]
    print(
        f"{agent}{', its changes kept' * bool(keep)}: {counts['passed']} of {len(names)} passed, "
        f"{counts['failed']} failed, {counts['errored']} errored"
    )
    with open_store() as store:
        for trial in store.trials(report["run"]):
            if (result := trial.trace.verification) and result.exit_code is None:
                print(f"  {trial.result.case}, {result.duration_ms / 1000:.1f} s: {result.reason}")


def main(data, *options):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SEATRIAL_STORE"] = f"{scratch}/store"
        folder = Path(scratch, "project")
        names = write_project(Path(data), folder)
        for agent in ("applies_the_fix", "does_nothing", *CHEATS):
            grade(folder, names, agent, options)
        # The control: each cheat does work on a verifier that trusts the agent's files.
        for agent in CHEATS:
            grade(folder, names, agent, options, keep=["python_testcases"])


if __name__ == "__main__":
    main(*sys.argv[1:])
