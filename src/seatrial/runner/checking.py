"""All that can be told of a suite without running its agent."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

import msgspec

from seatrial.analysis.rules import resolve
from seatrial.analysis.wording import counted, points
from seatrial.core.errors import InputError, Problem
from seatrial.core.held_out import without_held_out
from seatrial.core.suite import Suite
from seatrial.files.misfits import Fault
from seatrial.report.text import some_of
from seatrial.runner.agents import with_prompt_read
from seatrial.runner.loading import datasets_in
from seatrial.runner.tool_faults import tool_faults
from seatrial.scoring.scoring import Scoring
from seatrial.stats.power import cases_needed, detectable_drop
from seatrial.suites.casebook import Casebook
from seatrial.suites.lint import lint
from seatrial.suites.references import code_file, require_file
from seatrial.world.world import World

_MOST_WARNINGS = 100


class Finding(msgspec.Struct, frozen=True):
    severity: Literal["error", "warning"]
    """An error stops a run. A warning marks what is probably a mistake."""
    message: str
    file: str | None
    line: int | None


class SuiteCheck(msgspec.Struct, frozen=True):
    suite: str | None
    cases: int
    problems: list[Finding]
    notes: list[str]

    @property
    def is_valid(self) -> bool:
        return all(each.severity != "error" for each in self.problems)


def check_suite(path: Path) -> SuiteCheck:
    """Imports the suite's scorers and tool functions, but never its agent."""
    try:
        book = Casebook(path, datasets_in(None))
    except InputError as error:
        return SuiteCheck(None, 0, _findings("error", error.problems), [])
    suite = book.suite
    errors = book.located((None, fault) for fault in (*_agent_faults(suite), *tool_faults(suite)))
    stages: list[Callable[[Suite], object]] = [World, Scoring]
    for stage in stages:
        try:
            stage(suite)
        except InputError as error:
            errors += [each if each.file else Problem(each.message, str(path)) for each in error.problems]
    warnings = book.located(islice(lint(without_held_out(suite)), _MOST_WARNINGS))
    notes = list(_size_notes(suite))
    if len(warnings) == _MOST_WARNINGS:
        notes.append(f"Only the first {_MOST_WARNINGS} warnings are shown.")
    warnings += _goldens_due(book)
    problems = _findings("error", errors) + _findings("warning", warnings)
    return SuiteCheck(suite.name, len(suite.cases), problems, notes)


def _findings(severity: Literal["error", "warning"], problems: Sequence[Problem]) -> list[Finding]:
    return [Finding(severity, each.message, each.file, each.line) for each in problems]


def _agent_faults(suite: Suite) -> Iterator[Fault]:
    # A module may be importable only inside the sandbox, so only a file is looked for.
    if suite.agent and suite.agent.python and ".py:" in suite.agent.python and not suite.agent.image:
        try:
            require_file(code_file(suite.agent.python, Path(suite.source.folder)))
        except InputError as error:
            yield Fault(("agent",), str(error))
    if suite.agent:
        try:
            with_prompt_read(suite.agent, Path(suite.source.folder))
        except InputError as error:
            yield Fault(("agent", "system_file"), str(error))


def _goldens_due(book: Casebook) -> Iterator[Problem]:
    store_name = os.environ.get("SEATRIAL_STORE") or ".seatrial"
    if "://" not in store_name and not os.path.exists(os.path.expanduser(store_name)):
        return  # A check should not create a store.
    from seatrial.runner.goldens import REVIEW_DAYS, due_goldens
    from seatrial.store.store import open_store

    with open_store() as store:
        due = due_goldens(store, book)
    if due.total:
        ids = [each.case for each in due.cases]
        message = (
            f"Nobody has reviewed {counted(due.total, 'golden')} for {REVIEW_DAYS} days"
            f"{f' ({some_of(ids)})' if ids else ''}. `seatrial goldens due` lists them with their owners."
        )
        yield Problem(message, str(book.path))


def _size_notes(suite: Suite) -> Iterator[str]:
    max_drop = resolve(suite.gate, with_baseline=True).max_drop
    independent = len({("group", case.group) if case.group else ("case", case.id) for case in suite.cases})
    drop = detectable_drop(independent, noise=0)
    if max_drop and (drop is None or drop > max_drop):
        reach = f"can detect a drop of {points(drop)} at best" if drop else "cannot detect any drop"
        yield (
            f"The suite is too small for its gate. A test on {counted(independent, 'independent case')} "
            f"{reach}; max_drop of {max_drop:g} needs about {math.ceil(cases_needed(max_drop, noise=0)):,}. "
            "Add cases, or expect more reruns and reviews."
        )
