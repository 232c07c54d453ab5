"""Run each case of a suite as a pytest test, with one more test for the verdict.

pytest loads this module in every project that has Seatrial installed, so it imports the rest only when it
finds a suite.
"""

from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import pytest

_SUFFIXES = (".yaml", ".yml", ".json")
_IS_SUITE = pytest.StashKey[bool]()
_COLLECTED = pytest.StashKey[set[Path]]()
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
    return file.lower().endswith(_SUFFIXES) and name.startswith("case[")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() not in _SUFFIXES:
        return None
    named = parent.config.getoption("seatrial") and parent.session.isinitpath(file_path)
    if not (named or any(map(file_path.match, parent.config.getini("seatrial_suites")))):
        return None
    from seatrial.pytest_items import SuiteFile

    suite = SuiteFile.from_parent(parent, path=file_path)
    suite.stash[_IS_SUITE] = True
    return suite


def pytest_collectstart(collector: pytest.Collector) -> None:
    """pytest also makes collectors that it never uses, for the files beside those that were named."""
    if _IS_SUITE in collector.stash:
        collector.config.stash.setdefault(_COLLECTED, set()).add(collector.path)


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    """Add the suites that lie outside `testpaths`."""
    config = session.config
    if config.args_source == config.ArgsSource.TESTPATHS:
        searched = [config.rootpath / each for each in config.args]
        found = {path for pattern in config.getini("seatrial_suites") for path in _files(pattern, config)}
        config.args += sorted(
            str(path)
            for path in found
            if not (any(map(path.is_relative_to, searched)) or _is_ignored(path, config))
        )


def pytest_collection_modifyitems(config: pytest.Config) -> None:
    """Fail if a suite that was asked for was not collected, since the other tests would pass without it."""
    if problems := "\n".join(_missing_suites(config)):
        config.hook.pytest_collectreport(report=pytest.CollectReport("seatrial", "failed", problems, []))


def _missing_suites(config: pytest.Config) -> Iterator[str]:
    if config.getoption("lf", False):
        return
    collected = config.stash.get(_COLLECTED, set())
    started = config.invocation_params
    is_whole = config.args_source == config.ArgsSource.TESTPATHS or any(
        (started.dir / each).resolve() == config.rootpath.resolve() for each in config.args
    )
    for pattern in config.getini("seatrial_suites") if is_whole else ():
        files = _files(pattern, config)
        if missed := [path for path in files if path not in collected and not _is_ignored(path, config)]:
            yield (
                f"`seatrial_suites` names {missed[0]}, but pytest skips it. Take its folder out of "
                "`norecursedirs` or `collect_ignore`, or leave it out with --ignore."
            )
        elif not (files or any(path.match(pattern) for path in collected)):
            yield f"`seatrial_suites = {pattern}` matches no suite. Write its path from {config.rootpath}."
    # In `addopts`, these options also apply to runs that are meant to have no suite.
    typed = any(str(each).partition("=")[0] in ("--seatrial", "--seatrial-options") for each in started.args)
    if typed and not collected:
        yield "No suite was collected. Name its file, as in: pytest --seatrial suite.yaml"


def _files(pattern: str, config: pytest.Config) -> list[Path]:
    folder = config.rootpath / Path(pattern).anchor
    found = folder.glob(pattern.removeprefix(Path(pattern).anchor)) if Path(pattern).name else ()
    return sorted(
        path
        for path in found
        if path.suffix.lower() in _SUFFIXES
        and path.match(pattern)
        and not any(part.startswith(".") and part not in pattern for part in path.relative_to(folder).parts)
    )


def _is_ignored(path: Path, config: pytest.Config) -> bool:
    given = (*(config.getoption("ignore") or ()), *(config.getoption("ignore_glob") or ()))
    patterns = [str(config.invocation_params.dir / each) for each in given]
    return any(fnmatch(str(each), pattern) for each in (path, *path.parents) for pattern in patterns)
