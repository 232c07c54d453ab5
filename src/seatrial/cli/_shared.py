"""Options and output that several commands share."""

from typing import TYPE_CHECKING, NoReturn

import click

if TYPE_CHECKING:
    from seatrial.core.comparison import Comparison
    from seatrial.core.evaluation import Evaluation
    from seatrial.core.verdict import Verdict

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
baseline_option = click.option(
    "--baseline", metavar="RUN", help="The run, or exported file, to compare with. Unset, the promoted one."
)
policy_option = click.option("--policy", metavar="FILE", help="Floors that the suite's gate cannot lower.")


def print_json(value: object) -> None:
    """Print one line of JSON."""
    import msgspec

    click.echo(msgspec.json.encode(value))


def print_report(evaluation: "Evaluation", as_json: bool) -> None:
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
        from seatrial.report.comparison import print_comparison
        from seatrial.report.terminal import print_verdict
        from seatrial.report.text import open_console

        console = open_console()
        print_verdict(console, comparison.verdict, title)
        print_comparison(console, comparison, with_cases=True)
