"""Run each case of a suite as a pytest test, with one more test for the verdict.

pytest loads this module in every project that has Seatrial installed, so it imports the rest only when it
finds a suite.
"""

from pathlib import Path

import pytest

_SUFFIXES = (".yaml", ".yml", ".json")
_NOTABLE_SECONDS = 0.005
"""The shortest time that `--durations` lists."""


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


def pytest_sessionfinish(session: pytest.Session) -> None:
    """Drop the cases' empty setup and teardown reports: pytest searches them all for each failure that it prints."""
    stats = getattr(session.config.pluginmanager.get_plugin("terminalreporter"), "stats", {})
    if "" in stats:
        stats[""][:] = (each for each in stats[""] if not _says_nothing(each))


def _says_nothing(report: object) -> bool:
    if not isinstance(report, pytest.TestReport) or report.sections or report.duration >= _NOTABLE_SECONDS:
        return False
    file, _, name = report.nodeid.partition("::")
    return file.endswith(_SUFFIXES) and name.startswith("case[")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in _SUFFIXES:
        return None
    named = parent.config.getoption("seatrial") and parent.session.isinitpath(file_path)
    if not (named or any(map(file_path.match, parent.config.getini("seatrial_suites")))):
        return None
    from seatrial.pytest_items import SuiteFile

    return SuiteFile.from_parent(parent, path=file_path)
