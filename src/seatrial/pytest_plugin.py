"""Run each case of a suite as a pytest test, with one more test for the verdict.

pytest loads this module in every project that has Seatrial installed, so it imports the rest only when it
finds a suite.
"""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("seatrial")
    group.addoption("--seatrial", action="store_true", help="Take YAML and JSON arguments for suites.")
    group.addoption(
        "--seatrial-options",
        default="",
        metavar="TEXT",
        help="Options of `seatrial run`, quoted as in a shell.",
    )
    parser.addini("seatrial_suites", "Patterns of suite files to collect, such as evals/*.yaml.", type="args")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in (".yaml", ".yml", ".json"):
        return None
    named = parent.config.getoption("seatrial") and parent.session.isinitpath(file_path)
    if not (named or any(map(file_path.match, parent.config.getini("seatrial_suites")))):
        return None
    from seatrial.pytest_items import SuiteFile

    return SuiteFile.from_parent(parent, path=file_path)
