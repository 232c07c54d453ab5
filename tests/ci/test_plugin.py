import re
import subprocess
import sys

import pytest

import seatrial


@pytest.fixture
def run_pytest(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(*arguments, exit_code):
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "seatrial",
            "-rA",
            f"--basetemp={project.folder}/.tmp",
        ]
        done = subprocess.run([*command, *arguments], cwd=project.folder, capture_output=True, text=True)
        assert done.returncode == exit_code, done.stdout + done.stderr
        outcomes = re.findall(r"^(PASSED|FAILED|ERROR) \S+::(\S+)", done.stdout, re.MULTILINE)
        return {name: outcome for outcome, name in outcomes}, done.stdout

    return run


def stored_trials():
    with seatrial.open_store() as store:
        return [each.totals.total for each in store.list_runs()]


@pytest.mark.parametrize("workers", [(), ("-p", "xdist", "-n", "2")], ids=["alone", "xdist"])
def test_each_case_is_a_test_of_one_stored_run(suite, run_pytest, workers):
    suite(2, agent="agent.py:half")
    outcomes, said = run_pytest("--seatrial", "suite.yaml", *workers, exit_code=1)
    assert outcomes == {"case[c0]": "FAILED", "case[c1]": "PASSED", "verdict": "FAILED"}
    assert 'expected "refund" in the answer' in said and "min_correctness" in said
    assert stored_trials() == [2]


def test_only_the_selected_cases_run(project, suite, run_pytest):
    suite(
        cases=[{"id": "c0", "input": "0"}, {"id": "c1", "input": "1", "tags": ["quick"]}],
        agent="agent.py:half",
    )
    project.write("pytest.ini", "[pytest]\nseatrial_suites = suite.yaml")
    assert run_pytest("-k", "quick", "--seatrial-options=--repeats 3", exit_code=0)[0] == {
        "case[c1]": "PASSED"
    }
    assert run_pytest("suite.yaml::verdict", exit_code=1)[0] == {"verdict": "FAILED"}
    assert stored_trials() == [2, 3]


def test_a_mistake_is_shown_without_a_traceback(suite, run_pytest):
    suite(2, agent="agent.py:absent")
    outcomes, said = run_pytest("--seatrial", "suite.yaml", exit_code=1)
    assert set(outcomes.values()) == {"ERROR"} and "absent" in said and "pytest_items" not in said
    suite(2, repeat=2)
    assert "Did you mean 'repeats'" in run_pytest("--seatrial", "suite.yaml", exit_code=2)[1]


def test_it_loads_nothing_more_for_those_who_do_not_use_it(project, suite, run_pytest):
    suite()
    project.write(
        "test_own.py",
        """
        import sys

        def test_own():
            assert [name for name in sys.modules if name.startswith("seatrial.")] == ["seatrial.pytest_plugin"]
        """,
    )
    assert run_pytest(exit_code=0)[0] == {"test_own": "PASSED"}


def test_a_suite_that_was_asked_for_is_never_left_out(project, suite, run_pytest):
    suite(1, agent="agent.py:half")
    project.write("tests/test_own.py", "def test_own(): pass")
    project.write("pytest.ini", "[pytest]\ntestpaths = tests\nseatrial_suites = suite.yaml")
    assert "suite.yaml::verdict" in run_pytest("--collect-only", "-q", exit_code=0)[1]
    assert run_pytest("tests/test_own.py", exit_code=0)[0] == {"test_own": "PASSED"}
    assert "No suite was collected" in run_pytest("tests", "--seatrial", exit_code=2)[1]
    project.write("build/s.yaml", "name: s")
    project.write("pytest.ini", "[pytest]\nseatrial_suites = *.yml build/*.yaml")
    said = run_pytest(exit_code=2)[1]
    assert "*.yml` matches no suite" in said and "s.yaml, but pytest skips it" in said
