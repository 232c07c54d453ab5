"""Options that several commands share."""

from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]
_REPORTS = {"junit": "JUnit XML", "markdown": "a Markdown summary", "html": "a report in one HTML file"}

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

blank_option = partial(click.option, default="", show_default=False)
"""An option whose text may be empty. Every other option rejects empty text."""


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Combine several option decorators into one."""
    return lambda command: reduce(lambda wrapped, option: option(wrapped), reversed(options), command)


def pairs_option(*names: str, metavar: str = "NAME=VALUE", help: str) -> Callable[[Command], Command]:
    """Return a repeatable NAME=VALUE option, which the command receives as a dict."""

    def pairs(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
        found: dict[str, str] = {}
        for each in given:
            name, equals, value = each.partition("=")
            if not (name and equals) or name in found:
                raise click.BadParameter(f"{each!r}. Write {metavar}, once for each name.")
            found[name] = value
        return found

    return click.option(*names, multiple=True, callback=pairs, metavar=metavar, help=help)


def _keep_report_path(context: click.Context, option: click.Parameter, path: str | None) -> None:
    if path is not None:
        context.meta.setdefault("reports", {})[option.name] = path


def _keep_details(context: click.Context, _option: click.Parameter, wanted: bool) -> None:
    context.meta["details"] = wanted


def _suite_name(_context: click.Context, _option: click.Parameter, given: str | None) -> str | None:
    if given is None:
        return None
    from seatrial.history.runs import suite_name

    return suite_name(given)


report_options = together(
    *(
        click.option(
            f"--{kind}", metavar="FILE", expose_value=False, callback=_keep_report_path, help=f"Write {what}."
        )
        for kind, what in _REPORTS.items()
    ),
    click.option(
        "--details",
        is_flag=True,
        expose_value=False,
        callback=_keep_details,
        help="Print all figures and statistics.",
    ),
)
"""A command with these calls `prepare_reports` first. `print_report` then writes them."""

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
baseline_option = click.option(
    "--baseline", metavar="RUN", help="The run, or exported file, to compare with. Unset, the promoted one."
)
policy_option = click.option("--policy", metavar="FILE", help="Floors that the suite's gate cannot lower.")
suite_option = click.option(
    "--suite", metavar="SUITE", callback=_suite_name, help="Only this suite, by its name or its file."
)
agent_name_option = click.option(
    "--agent", metavar="NAME", help="Which agent, where several share the suite."
)
columns_option = pairs_option(
    "--column", "columns", metavar="OURS=THEIRS", help="Read a column by another name."
)
sheet_option = click.option("--sheet", metavar="NAME", help="Which sheet of a workbook.")
server_options = together(
    click.argument("suites", nargs=-1, metavar="[SUITE]..."),
    click.option("--sign-in", is_flag=True, help="Ask for a token on loopback too, as behind a proxy."),
    click.option(
        "--registry", metavar="FILE", help="Further suites, and repositories, schedules and alerts."
    ),
)
