"""Options and helpers for the commands that run an agent."""

import os
import shlex
import signal
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import click

from seatrial.cli._options import together
from seatrial.cli._shared import prints_to_stderr

if TYPE_CHECKING:
    from seatrial.core.evaluation import Evaluation
    from seatrial.report.progress import ProgressDisplay
    from seatrial.runner.options import RunOptions

T = TypeVar("T")

agent_option = click.option("--agent", metavar="FILE.py:FUNCTION", help="In place of the suite's agent.")
sequential_options = together(
    click.option("--early-stop", is_flag=True, help="Stop as soon as a block is certain."),
    click.option("--no-extra-trials", is_flag=True, help="Add no trials to reach a verdict."),
    click.option("--until-decided", is_flag=True, help="Add them even if only some cases are selected."),
    click.option(
        "--max-repeats", type=click.IntRange(min=2), metavar="N", help="Add them as whole repeats, up to N."
    ),
)
run_options = together(
    click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only cases with any of these tags."),
    click.option(
        "--exclude-tag", "exclude_tags", multiple=True, metavar="TAG", help="No case with this tag."
    ),
    click.option(
        "--difficulty", "difficulties", multiple=True, metavar="LEVEL", help="Only easy, medium or hard."
    ),
    click.option("--case", "ids", multiple=True, metavar="ID", help="Only these cases."),
    click.option("--repeats", type=click.IntRange(min=1), metavar="N", help="Trials of each case."),
    click.option(
        "--concurrency", type=click.IntRange(1, 4096), metavar="N", help="Trials at once. Unset, it adapts."
    ),
    click.option(
        "--sandbox",
        metavar="KIND",
        help="A built-in sandbox, or package.module:Class. `process` confines nothing.",
    ),
    click.option("--reuse", is_flag=True, help="Keep a process across trials. For stateless agents only."),
    click.option("--budget", type=float, metavar="USD", help="Stop once this much is spent."),
    click.option("--yes", "approve", is_flag=True, help="Approve a run that costs over $50."),
    click.option("--run-timeout", type=float, metavar="SECONDS", help="Stop the whole run after this long."),
)


def read_options(flags: dict[str, Any]) -> "RunOptions":
    from seatrial.runner.options import RunOptions

    return RunOptions.from_keywords(**flags)


def parse_run_options(text: str) -> "RunOptions":
    """Parse options of `run` given as one string, as in a CI job's settings. No shell reads it."""
    from seatrial.cli import load_command
    from seatrial.core.errors import InputError

    try:
        context = load_command("run").make_context("run", ["SUITE", *shlex.split(text)], help_option_names=[])
    except (click.ClickException, ValueError) as error:
        raise InputError(f"The options {text!r} are not those of `seatrial run`: {error}") from None
    flags = context.params
    del flags["suite_file"]
    unusable = [flags.pop(name) for name in ("resume", "remote", "priority", "as_json")]
    if any(unusable) or context.meta.get("reports"):
        raise InputError(
            "--resume, --remote, --json and the reports' options have no use here. Leave them out."
        )
    return read_options(flags)


def run_here(suite_file: str, flags: dict[str, Any], resume: str | None = None) -> "Evaluation":
    from seatrial.runner.run import run_suite

    options = read_options(flags)
    return watch(
        suite_file, lambda progress: run_suite(suite_file, options, resume=resume, progress=progress)
    )


def watch(suite_file: str | None, work: Callable[["ProgressDisplay"], Coroutine[Any, Any, T]]) -> T:
    """Do the work under a progress display. If it is cut short, say how to resume on `suite_file`."""
    from seatrial.report.progress import ProgressDisplay
    from seatrial.runner import block_on

    # CI cancels a job with SIGTERM, and a job in the background of a script starts with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: os.kill(os.getpid(), signal.SIGINT))
    progress = ProgressDisplay()
    try:
        with prints_to_stderr(), progress:
            return block_on(work(progress))
    except BaseException as error:
        from seatrial.verdict.baselines import CrashedBaseline

        for run in progress.runs[-1:] if suite_file and not isinstance(error, CrashedBaseline) else ():
            again = f"seatrial run {shlex.quote(str(suite_file))} --resume {run.id}"
            click.echo(
                f"Run {run.id} is unfinished, and its finished trials are stored. To go on: {again}", err=True
            )
        raise
