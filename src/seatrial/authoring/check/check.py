"""Validate a suite, collect its warnings, and print them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

import msgspec

from seatrial.analysis.evidence import draft_notes
from seatrial.analysis.policy import resolve
from seatrial.authoring.check.lint import lint, setup_problems
from seatrial.authoring.check.trivial_agents import TrivialPasses, try_trivial_agents
from seatrial.authoring.editor.editable import EditableSuite
from seatrial.core.errors import InputError, Problem
from seatrial.core.held_out import without_held_out
from seatrial.core.suite import Suite
from seatrial.core.text import counted, some_of
from seatrial.report.format import printable
from seatrial.runner import block_on
from seatrial.runner.project import datasets_in
from seatrial.runner.trial.recordings import check_recording
from seatrial.scoring.scoring import Scoring
from seatrial.stats.sequential import supported_drop
from seatrial.store.location import store_exists
from seatrial.suites.case_files import files_left_out
from seatrial.suites.databases import check_tool_functions
from seatrial.suites.load import ONLY_DRAFTS
from seatrial.world.database.expectations import without_database
from seatrial.world.world import World

_MAX_WARNINGS = 100


class Finding(msgspec.Struct, frozen=True):
    severity: Literal["error", "warning"]
    """An error stops a run. A warning marks what is probably a mistake."""
    message: str
    file: str | None
    line: int | None


class SuiteCheck(msgspec.Struct, frozen=True):
    """The result of `seatrial check`. `suite` is None if the file could not be loaded."""

    suite: str | None
    cases: int
    problems: list[Finding]
    notes: list[str]
    trivial_passes: TrivialPasses = msgspec.field(default_factory=TrivialPasses)

    @property
    def is_valid(self) -> bool:
        return all(each.severity != "error" for each in self.problems)


def check_suite(path: Path, *, judged: bool = False) -> SuiteCheck:
    """Check a suite. This imports its scorers and tool functions, but never its agent."""
    try:
        editable = EditableSuite(path, datasets_in(None))
    except InputError as error:
        return SuiteCheck(None, 0, _findings("error", error.problems), [])
    suite = editable.suite
    if not suite.cases:
        return SuiteCheck(suite.name, 0, [Finding("error", ONLY_DRAFTS, str(path), None)], [])
    errors = editable.located((None, problem) for problem in setup_problems(suite))
    stages: list[Callable[[Suite], object]] = [_check_world, check_recording, Scoring]
    for stage in stages:
        try:
            stage(suite)
        except InputError as error:
            errors += [each if each.file else Problem(each.message, str(path)) for each in error.problems]
    shown = without_held_out(suite)
    warnings = editable.located(islice(lint(shown), _MAX_WARNINGS))
    notes = [*_budget_notes(suite), *draft_notes(len(suite.source.drafts))]
    if suite.world and suite.world.database and not suite.world.database.is_sqlite:
        notes.append("PostgreSQL was not contacted. A run checks the tables and rows that the cases name.")
    if len(warnings) == _MAX_WARNINGS:
        notes.append(f"Only the first {_MAX_WARNINGS} warnings are shown.")
    warnings += [
        Problem(f"{pattern!r} leaves out these cases. To run them, list this file under `cases`.", str(file))
        for file, pattern in files_left_out(editable.reading, any_format=True, subfolders=True)
    ]
    warnings += _goldens_due(editable)
    passes = TrivialPasses() if errors else block_on(try_trivial_agents(shown, judged=judged))
    notes += _trivial_notes(passes, judged)
    problems = _findings("error", errors) + _findings("warning", warnings)
    return SuiteCheck(suite.name, len(suite.cases), problems, notes, passes)


def report_lines(found: SuiteCheck) -> Iterator[tuple[str, bool]]:
    """Yield each line of the text output, and whether it is an error."""
    for each in found.problems:
        line = f"{each.severity.title()}: {Problem(each.message, each.file, each.line)}"
        yield printable(line), each.severity == "error"
    for note in found.notes:
        yield printable(f"Note: {note}"), False
    if found.is_valid:
        counts = f"{counted(found.cases, 'case')}, {counted(len(found.problems), 'warning')}"
        yield printable(f"{found.suite} is valid: {counts}."), False


def _check_world(suite: Suite) -> None:
    database = suite.world.database if suite.world else None
    if database and database.is_sqlite:
        from seatrial.runner.trial.databases import checked_rest

        suite = block_on(checked_rest(suite))
    elif database:
        check_tool_functions(suite, database)
        suite = without_database(suite)
    World(suite)


def _findings(severity: Literal["error", "warning"], problems: Sequence[Problem]) -> list[Finding]:
    return [Finding(severity, each.message, each.file, each.line) for each in problems]


def _goldens_due(editable: EditableSuite) -> Iterator[Problem]:
    if not store_exists():
        return
    from seatrial.authoring.goldens import REVIEW_DAYS, due_goldens
    from seatrial.store.store import open_store

    with open_store() as store:
        due = due_goldens(store, editable)
    if due.total:
        ids = [each.case for each in due.cases]
        message = (
            f"Nobody has reviewed {counted(due.total, 'golden')} for {REVIEW_DAYS} days"
            f"{f' ({some_of(ids)})' if ids else ''}. `seatrial goldens due` lists them with their owners."
        )
        yield Problem(message, str(editable.path))


def _trivial_notes(passes: TrivialPasses, judged: bool) -> Iterator[str]:
    def listed(ids: list[str]) -> str:
        return f"{counted(len(ids), 'case')} ({some_of(ids)})"

    if passes.do_nothing:
        yield (
            f"An agent that does nothing passes {listed(passes.do_nothing)}. "
            "Expect something of it too, such as `contains` or `calls`."
        )
    if passes.say_everything:
        yield (
            f"An agent that calls no tool and lists every answer passes {listed(passes.say_everything)}. "
            "Rule that out with `calls`, `equals`, or a wrong answer under `excludes`."
        )
    if passes.undecided:
        why = "It gave no verdict." if judged else "To ask it, give --judged, which may cost money."
        yield f"Only a judge or a scorer can stop a trivial agent in {listed(passes.undecided)}. {why}"


def _budget_notes(suite: Suite) -> Iterator[str]:
    """Say which `max_drop` the caps on extra trials support, where both agents run."""
    max_drop = resolve(suite.gate, with_baseline=True).max_drop
    pairs = len(suite.cases) * suite.repeats + suite.budget.extra_trials / 2
    steady, typical, worst = (supported_drop(pairs, 2 * rate * (1 - rate)) for rate in (1, 0.9, 0.5))
    advice = (
        " Raise it or budget.extra_trials, or expect reviews." if 0 < max_drop < round(typical, 2) else ""
    )
    yield (
        f"With up to {suite.budget.extra_trials:,} extra trials, this suite supports a max_drop of {steady:.1g} for "
        f"a steady agent, {typical:.2g} if each case passes 9 times in 10, and {worst:.2g} at worst. "
        f"It is {max_drop:g}.{advice}"
    )
