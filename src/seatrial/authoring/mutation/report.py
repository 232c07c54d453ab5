"""What `mutate` found, and the words for it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console

from seatrial.authoring.mutation.faults import Kind
from seatrial.authoring.mutation.search import Status
from seatrial.core.base import Record
from seatrial.core.text import counted, some_of
from seatrial.report.terminal import first_lines, plain


class Mutant(Record, frozen=True):
    kind: Kind
    change: str
    caught: bool | None
    """None if it is undecided."""
    status: Status
    rule: str | None
    tool: str | None
    argument: str | None
    caught_by: str | None
    """The case that caught it."""
    reason: str
    trials: int
    """How many new trials had this fault."""


class MutationReport(Record, frozen=True):
    suite: str
    mutants: list[Mutant]
    untested_rules: list[str]
    """The rules whose every mutant was missed."""
    unreached_tools: list[str]
    unreached_arguments: dict[str, list[str]]
    failing_cases: list[str]
    """They never passed with no fault, so they can catch none."""
    trials: int
    model_calls: int
    """The agent's."""
    cost_usd: float | None
    stored_run: str | None
    """The run whose traces were used."""
    notes: list[str]
    stopped: str | None
    """Why it ended before every mutant was tried in full."""
    provider_failed: bool


def untested_rules(mutants: Sequence[Mutant]) -> list[str]:
    others = {each.rule for each in mutants if each.status != "missed"}
    return list(dict.fromkeys(each.rule for each in mutants if each.rule and each.rule not in others))


def print_mutation(console: Console, report: MutationReport) -> None:
    counts = Counter(each.status for each in report.mutants)
    summary = f"The suite caught {counts['caught']:,} of {counted(len(report.mutants), 'planted fault')}"
    console.print(
        plain(f"{summary}: {counts['missed']:,} missed, {counts['undecided']:,} undecided.", "bold")
    )
    undecided = [f"{each.change} ({each.reason})" for each in report.mutants if each.status == "undecided"]
    sections = {
        "Missed": list(_gaps(report)),
        "Not reached": list(_unreached(report)),
        "Undecided": first_lines(undecided),
    }
    for heading, lines in sections.items():
        if lines:
            console.print(f"\n{heading}", style="bold")
        for line in lines:
            console.print(plain(f"  {line}"), soft_wrap=True)
    cost = "an unknown cost" if report.cost_usd is None else f"${report.cost_usd:,.2f}"
    source = f", and the traces of run {report.stored_run}" if report.stored_run else ""
    calls = counted(report.model_calls, "model call")
    console.print(plain(f"\nIt took {counted(report.trials, 'trial')} with {calls}, for {cost}{source}."))
    notes = [*report.notes, *filter(None, [report.stopped])]
    if report.failing_cases:
        notes.insert(
            0, f"These cases fail with no fault, so they catch none: {some_of(report.failing_cases)}."
        )
    for note in notes:
        console.print(plain(note, "yellow"), soft_wrap=True)


def _gaps(report: MutationReport) -> Iterator[str]:
    yield from (f"Nothing tests: {rule}" for rule in report.untested_rules)
    for each in report.mutants:
        if (
            each.caught is False
            and each.rule not in report.untested_rules
            and each.tool not in report.unreached_tools
        ):
            yield f"No case fails on this change: {each.change}"


def _unreached(report: MutationReport) -> Iterator[str]:
    yield from (f"No case calls {tool}." for tool in report.unreached_tools)
    for tool, names in report.unreached_arguments.items():
        yield f"No case passes {' or '.join(names)} to {tool}."
