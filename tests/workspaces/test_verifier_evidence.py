"""A verifier that exits with 0 passes only if its tests ran."""

import sys

import pytest

from seatrial.core.workspace import Verify
from seatrial.runner.trial.verifier_evidence import objection_to, variables_for
from seatrial.sandbox.workspace.area import Changes
from seatrial.sandbox.workspace.folder import Folder

UNIT_TEST = """
    import unittest

    class Tax(unittest.TestCase):
        def test(self):
            {}
"""
PYTEST = [sys.executable, "-m", "pytest", "-q"]
UNITTEST = [sys.executable, "-m", "unittest"]


def test_hidden_tests_must_run_and_a_shell_hides_nothing(project, shop, run):
    project.write("shop/tests.py", UNIT_TEST.format("pass"))
    project.write("shop/ci.sh", "exit 1")
    project.write("shop/unit.sh", " ".join(UNITTEST))
    project.write("shop/checkout.py", "exit(1)")
    project.write(
        "hidden/extra/test_tax.py", UNIT_TEST.format("from src.tax import due; assert due(100) == 20")
    )
    project.write("skips/test_new.py", "import pytest\n\npytest.importorskip('new')\n\ndef test(): pass\n")
    project.write("skips/test_unit.py", UNIT_TEST.format("self.skipTest('later')"))

    def verified(script, command, add="hidden"):
        return script, {
            "verify": {"command": command, "add": add, "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
        }

    piped = ["sh", "-c", f"cd extra && PYTHONPATH=.. {' '.join(PYTEST)} 2>&1 | tail -1"]
    shop(
        {
            "piped-fix": verified(shop.fix, piped),
            "piped-idle": verified("true", piped),
            "uncollected": verified("true", [*PYTEST, "tests"]),
            "skipped": verified("true", [*PYTEST, "tests", "test_new.py"], "skips"),
            "undiscovered": verified("true", UNITTEST),
            "named": verified(shop.fix + "; echo 1/0 > tests.py", [*UNITTEST, "tests.py", "extra.test_tax"]),
            "all-skipped": verified("true", [*UNITTEST, "test_unit"], "skips"),
            "one-skipped": verified("true", [*UNITTEST, "tests", "test_unit"], "skips"),
            "undiscovered-by-script": verified("true", ["sh", "unit.sh"]),
            "script": verified("echo > ci.sh", ["sh", "ci.sh"]),
            "program": verified("echo > checkout.py", [sys.executable, "checkout.py"]),
        }
    )
    trials = run()
    assert {id: each["status"] for id, each in trials.items()} == {
        **dict.fromkeys(["piped-fix", "named", "program"], "passed"),
        **dict.fromkeys(["piped-idle", "skipped", "all-skipped", "script"], "failed"),
        **dict.fromkeys(["uncollected", "undiscovered", "one-skipped", "undiscovered-by-script"], "errored"),
    }, {id: each["reason"] for id, each in trials.items()}
    assert "Name extra/test_tax.py" in trials["uncollected"]["reason"]
    assert "pytest reported a failure" in trials["piped-idle"]["reason"]
    assert "test_new.py was skipped" in trials["skipped"]["reason"]


@pytest.mark.parametrize(
    ("command", "is_pytest"),
    [
        (["uv", "run", "pytest"], True),
        (["timeout", "60", "python", "-B", "-m", "pytest"], True),
        (["bash", "-ec", "make build\nA='b c' .venv/bin/pytest -q"], True),
        (["grep", "pytest", "requirements.txt"], False),
        (["sh", "-c", "! pytest"], False),
        (["sh", "-c", "pytest; test $? = 1"], False),
        (["sh", "-c", "pytest a && pytest b"], False),
        (["sh", "-c", "echo 'unclosed"], False),
    ],
)
def test_pytest_is_asked_for_a_report_only_where_its_one_run_decides(command, is_pytest):
    assert bool(variables_for(Verify(tuple(command)))) == is_pytest


@pytest.mark.parametrize(
    ("output", "passes"),
    [
        ("# tests 0\n# pass 0\n", False),
        ("# tests 1\n# pass 1\n", True),
        ("\n  0 passing (1ms)\n", False),
        ("?   \tshop\t[no test files]\n", False),
        ("ok  \tshop\t0.002s [no tests to run]\n", False),
        ("?   \tshop/cmd\t[no test files]\nok  \tshop\t0.002s\n", True),
        ("test result: ok. 2 passed; 0 failed\ntest result: ok. 0 passed; 0 failed\n", True),
        (".s\n---\nRan 1 test in 0.0s\n\nOK (skipped=1)\n", True),
        ("all good\n", True),
    ],
)
def test_a_summary_with_no_passed_test_fails(output, passes, tmp_path):
    objection = objection_to(Verify(("make", "test")), output, Folder(tmp_path), Changes({}, set()), None)
    assert (objection is None) == passes
