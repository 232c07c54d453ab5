"""Options and output that several commands share."""

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any, NoReturn

import click

if TYPE_CHECKING:
    from seatrial.core.comparison import Comparison
    from seatrial.core.evaluation import Evaluation
    from seatrial.core.verdict import Verdict

Command = Callable[..., Any]
_REPORTS = {"junit": "JUnit XML", "markdown": "a Markdown summary", "html": "a report in one HTML file"}


class _Given(click.types.StringParamType):
    """An unset variable in a CI script gives empty text, which must not switch an option off."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not value.strip():
            self.fail("It is empty. Give it a value, or leave the option out.", param, ctx)
        return value


GIVEN = _Given()


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda wrapped, option: option(wrapped), reversed(options), command)


def _keep_report_path(context: click.Context, option: click.Parameter, path: str | None) -> None:
    if path is not None:
        context.meta.setdefault("reports", {})[option.name] = path


report_options = together(
    *(
        click.option(
            f"--{kind}",
            type=GIVEN,
            metavar="FILE",
            expose_value=False,
            callback=_keep_report_path,
            help=f"Write {what}.",
        )
        for kind, what in _REPORTS.items()
    )
)
"""A command with these calls `prepare_reports` first. `print_report` then writes them."""

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
baseline_option = click.option(
    "--baseline",
    type=GIVEN,
    metavar="RUN",
    help="The run, or exported file, to compare with. Unset, the promoted one.",
)
policy_option = click.option(
    "--policy", type=GIVEN, metavar="FILE", help="Floors that the suite's gate cannot lower."
)


def print_json(value: object) -> None:
    """Print one line of JSON."""
    import msgspec

    click.echo(msgspec.json.encode(value))


def wanted_reports() -> dict[str, str]:
    return dict(click.get_current_context().meta.get("reports", {}))


def prepare_reports() -> None:
    if paths := wanted_reports():
        from seatrial.runner.results.reports import clear_reports

        clear_reports(paths)


def print_report(evaluation: "Evaluation", as_json: bool) -> None:
    if paths := wanted_reports():
        from seatrial.runner.results.reports import write_reports

        write_reports(evaluation, paths)
    if as_json:
        from seatrial.report.json_output import evaluation_data

        print_json(evaluation_data(evaluation))
    else:
        from seatrial.report.evaluation import print_evaluation
        from seatrial.report.text import open_console

        print_evaluation(open_console(), evaluation)


def exit_with(verdict: "Verdict") -> NoReturn:
    from seatrial.core.verdict import EXIT_CODES

    raise click.exceptions.Exit(EXIT_CODES[verdict.decision])


def print_comparison_report(comparison: "Comparison", title: str, as_json: bool) -> None:
    if as_json:
        from seatrial.report.json_output import comparison_data

        print_json(comparison_data(comparison))
    else:
        from seatrial.report.comparison import comparison_blocks
        from seatrial.report.terminal import print_verdict
        from seatrial.report.text import open_console, print_blocks

        console = open_console()
        print_verdict(console, comparison.verdict, title)
        print_blocks(console, comparison_blocks(comparison, with_cases=True))
