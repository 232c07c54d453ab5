"""Helpers for most commands: open the store, wait for async work, print the result, and exit."""

import os
import sys
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, redirect_stdout
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

if TYPE_CHECKING:
    from rich.console import Console

    from seatrial.core.evaluation import Evaluation
    from seatrial.core.verdict import Verdict
    from seatrial.store.store import Store

T = TypeVar("T")


def opened_store(team: str | None = None) -> "Store":
    """Open the store until the command ends."""
    from seatrial.store.store import open_store

    return click.get_current_context().with_resource(open_store(team=team))


def author() -> str:
    """Return the name to record with a change made at a terminal."""
    return os.environ.get("USER") or "local"


def prints_to_stderr() -> AbstractContextManager[object]:
    """Redirect what users' scorers, tools and data interfaces print, which would spoil `--json`."""
    return redirect_stdout(sys.stderr)


def finish(work: Coroutine[Any, Any, T]) -> T:
    from seatrial.runner import block_on

    with prints_to_stderr():
        return block_on(work)


def print_json(value: object) -> None:
    """Print one line of JSON."""
    import msgspec

    click.echo(msgspec.json.encode(value))


def console() -> "Console":
    from seatrial.report.terminal import open_console

    return open_console()


def print_result(result: T, as_json: bool, print_text: Callable[["Console", T], None]) -> None:
    if as_json:
        print_json(result)
    else:
        print_text(console(), result)


def wanted_reports() -> dict[str, str]:
    return dict(click.get_current_context().meta.get("reports", {}))


def prepare_reports() -> None:
    if paths := wanted_reports():
        from seatrial.report.files import clear_reports

        clear_reports(paths)


def print_report(evaluation: "Evaluation", as_json: bool) -> None:
    if paths := wanted_reports():
        from seatrial.report.files import write_reports

        write_reports(evaluation, paths)
    if as_json:
        from seatrial.report.json_output import evaluation_data

        print_json(evaluation_data(evaluation))
    else:
        from seatrial.report.evaluation import run_report
        from seatrial.report.terminal import print_blocks

        details = click.get_current_context().meta.get("details", False)
        report = run_report(evaluation, "terminal", explain_hint=_can_explain(evaluation), details=details)
        print_blocks(console(), report)


def _can_explain(evaluation: "Evaluation") -> bool:
    # A server's run must not make a store here, and a run without a baseline is spared the imports.
    if not (evaluation.comparison and evaluation.run.claimed):
        return False
    from seatrial.explain.inputs import can_explain

    return can_explain(opened_store(), evaluation)


def exit_with(verdict: "Verdict", *, whole_suite: bool = False) -> NoReturn:
    """Exit with the verdict's code. A selection that met every rule is a success, unless `whole_suite` is asked."""
    from seatrial.core.verdict import EXIT_CODES

    raise click.exceptions.Exit(0 if verdict.is_partial and not whole_suite else EXIT_CODES[verdict.decision])
