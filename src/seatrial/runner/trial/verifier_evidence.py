"""Decide whether a verifier that exited with 0 really ran its tests, the hidden ones above all."""

import re
import stat
from collections.abc import Iterator, Sequence
from itertools import pairwise
from os.path import basename, split
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from seatrial.core.matching.shell import SHELLS, commands_in, program_starts
from seatrial.core.text import some_of
from seatrial.core.workspace import Verify
from seatrial.sandbox.workspace.area import Base, Changes
from seatrial.sandbox.workspace.folder import Folder

SIGNS_OF_A_TEST = {
    "pytest": r"\b[1-9]\d* passed|\.[sx]* +\[100%\]",
    "unittest": r"(?m)^Ran [1-9]\d* tests?",
}
_PYTHON_SUMMARY = r"(?m)^Ran \d+ tests? in |\d passed.* in [\d.]+s"
_SUMMARIES = [
    (r"^(?:#|\N{INFORMATION SOURCE}) pass 0$", r"^(?:#|\N{INFORMATION SOURCE}) pass [1-9]"),  # node --test
    (r"^ +0 passing\b", r"^ +[1-9]\d* passing\b"),  # Mocha
    (r"^No tests found, exiting with code 0", r"^Tests: .*\b[1-9]\d* passed"),  # Jest
    (r"^test result: ok\. 0 passed", r"^test result: ok\. [1-9]"),  # cargo test
    (
        r"^(?:ok  |\?   )\t.*\[no (?:test files|tests to run)\]$",
        r"^ok  \t(?!.*\[no tests to run\]$)",
    ),  # go test
]
"""How a runner says that no test passed, and that one did. One command can print both."""
_REPORT = ".pytest_cache/seatrial.xml"
_MOST_READ = 32 << 20
_NO_TEST = "the verifier exited with code 0 before it reported a passed test"


class Objection(NamedTuple):
    status: Literal["failed", "errored"]
    reason: str


class _Test(NamedTuple):
    modules: set[str]
    """The dotted names that may be its module's, from pytest's root folder."""
    outcome: str


def simple_commands(command: Sequence[str]) -> Iterator[list[str]]:
    """Yield each program of the command or of its `sh -c` script, with its own arguments."""
    # What `uv run` or `python -m` names may be the agent's work, so it stays an argument.
    starts = [at for at in program_starts(command, surely=True) if ["", *command][at] not in ("-m", "run")]
    for start, end in pairwise([*starts, len(command)]):
        words = list(command[start:end])
        if len(words) > 2 and basename(words[0]) in SHELLS and re.fullmatch("-[a-z]*c", words[-2]):
            yield from (each for inner in commands_in(words[-1]) for each in simple_commands(inner))
        else:
            yield words


def _runners(verify: Verify) -> list[str]:
    """List the Python test runners that it starts. A script that reads their exit code has its own rules."""
    if any("$?" in word or "||" in word for word in verify.command):
        return []
    return [
        name
        for words in simple_commands(verify.command)
        for name in {basename(words[0]), *(word for lead, word in pairwise(words) if lead in ("-m", "run"))}
        if name in SIGNS_OF_A_TEST
    ]


def variables_for(verify: Verify) -> dict[str, str]:
    """Have pytest write a report. A second run would overwrite it."""
    options = f"{verify.env.get('PYTEST_ADDOPTS', '')} --junitxml={_REPORT} -o junit_family=xunit1"
    return {"PYTEST_ADDOPTS": options} if _runners(verify) == ["pytest"] else {}


def objection_to(
    verify: Verify, output: str, folder: Folder, left: Changes, tests: Base | None
) -> Objection | None:
    """`left` is what the verifier left in `folder`. Code under test can skip every test, or exit as it loads."""
    runners = _runners(verify)
    is_python = runners or re.search(_PYTHON_SUMMARY, output)  # A script or `make` may start the runner.
    hidden = _modules_with_tests(tests) if tests and is_python else {}
    if runners == ["pytest"] and (report := _report(folder, left)) is not None:
        return _objection_to_report(report, hidden)
    if not all(re.search(SIGNS_OF_A_TEST[runner], output) for runner in runners) or _passed_none(output):
        is_redirected = any(re.search("[|>]", word) for word in verify.command)
        return Objection("failed", _NO_TEST + (". Let the runner print its summary" if is_redirected else ""))
    if "unittest" in runners and re.search(r"(?m)^FAILED \(\w+=\d+.*\)\s*\Z", output):
        return Objection("failed", "the verifier exited with code 0, but unittest reported a failure")
    compiled = {_source_of(name) for name in left.written if name.endswith(".pyc")}
    if hidden and compiled and compiled.isdisjoint(hidden):
        return _not_run(hidden)
    may_skip = [name for name in hidden if tests and _has(tests, name, rb"(?i)skip")]
    if may_skip and re.search(r"(?m)^OK \(.*skipped=|\d skipped.* in [\d.]+s", output):
        return Objection(
            "errored",
            f"a test was skipped, and it may be a hidden one in {some_of(may_skip, 3)}. Remove the skips there, "
            "or run `pytest` itself, once and without a report of your own",
        )
    return None


def _passed_none(output: str) -> bool:
    def says(pattern: str) -> bool:
        return bool(re.search(pattern, output, re.MULTILINE))

    counts = re.findall(r"(?m)^Ran (\d{1,9}) tests? .*\n\nOK \(skipped=(\d{1,9})\)", output)
    if counts and output.count("\nRan ") == 1 and int(counts[0][0]) <= int(counts[0][1]):
        return not says(r"^[sx]*\.[.sx]*$|\.\.\. ok$")  # A skipped class is not among those that "ran".
    return any(says(none) for none, _ in _SUMMARIES) and not any(says(some) for _, some in _SUMMARIES)


def _modules_with_tests(tests: Base) -> dict[str, str]:
    """Return the dotted name of each hidden Python file that defines a test, by its path."""
    found = {}
    for name, status in tests.entries.items():
        is_module = name.endswith(".py") and stat.S_ISREG(status.st_mode)
        if is_module and _has(tests, name, rb"(?m)^[ \t]*(?:async )?def test"):
            found[name] = _dotted(name)
    return found


def _has(tests: Base, name: str, pattern: bytes) -> bool:
    with tests.folder.open(name) as file:
        return bool(re.search(pattern, file.read(_MOST_READ)))


def _dotted(path: str) -> str:
    return path.removesuffix(".py").replace("/", ".")


def _source_of(compiled: str) -> str:
    folder, name = split(compiled)
    return f"{folder.removesuffix('__pycache__')}{name.partition('.')[0]}.py"


def _report(folder: Folder, left: Changes) -> list[_Test] | None:
    """Read the report nearest the top, since a test may itself run pytest further down."""
    names = [name for name in left.written if f"/{name}".endswith(f"/{_REPORT}")]
    if not names or not stat.S_ISREG(left.written[name := min(names, key=len)].st_mode):
        return None
    try:
        with folder.open(name) as file:
            root = ElementTree.fromstring(file.read(_MOST_READ))
    except (ElementTree.ParseError, ValueError, LookupError):
        return None
    return list(map(_test, root.iter("testcase")))


def _test(element: ElementTree.Element) -> _Test:
    parts = (element.get("classname") or element.get("name", "")).split(".")[:100]
    modules = {".".join(parts[: end + 1]) for end in range(len(parts))} | {_dotted(element.get("file", ""))}
    tags = {child.tag for child in element}
    return _Test(
        modules, "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"
    )


def _objection_to_report(report: list[_Test], hidden: dict[str, str]) -> Objection | None:
    outcomes = {test.outcome for test in report}
    if "failed" in outcomes:
        return Objection("failed", "the verifier exited with code 0, but pytest reported a failure")
    if "passed" not in outcomes:
        return Objection("failed", _NO_TEST)
    seen = {module for test in report for module in test.modules}
    passed = {module for test in report if test.outcome == "passed" for module in test.modules}

    def among(modules: set[str]) -> set[str]:
        # pytest's root folder may be below the top of the workspace.
        return {path for path, name in hidden.items() if not modules.isdisjoint(_endings(name))}

    if skipped := sorted(among(seen) - among(passed)):
        return Objection("failed", f"every hidden test in {some_of(skipped, 3)} was skipped")
    return _not_run(hidden) if hidden and not among(seen) else None


def _endings(dotted: str) -> list[str]:
    return [dotted.split(".", at)[-1] for at in range(dotted.count(".") + 1)]


def _not_run(hidden: dict[str, str]) -> Objection:
    names = some_of(sorted(hidden), 3)
    return Objection(
        "errored", f"the verifier passed without running a hidden test. Name {names} in its command"
    )
