"""A verdict and its evidence, for a terminal. The verdict comes first."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from seatrial.core.evaluation import JudgeUse
from seatrial.core.held_out import is_held_out
from seatrial.core.run import Run
from seatrial.core.score import Result
from seatrial.core.summary import Classification, Summary
from seatrial.core.text import counted, some_of
from seatrial.core.verdict import Verdict
from seatrial.report.text import STATUS_STYLES, Block, dollars, duration, percent, plain, status, table

FAILURE_HEADERS = ("Case", "Status", "Why")
_MOST_LISTED = 10
_MOST_CLASSES = 12


def print_verdict(console: Console, verdict: Verdict, title: str) -> None:
    badge = Text(f" {verdict.decision.upper()} ", f"bold reverse {STATUS_STYLES[verdict.decision]}")
    console.print(badge, plain(title))
    for depth, line in verdict_lines(verdict):
        console.print(Padding(line, (0, 0, 0, 2 * depth), expand=False))


def verdict_lines(verdict: Verdict) -> Iterator[tuple[int, Text]]:
    """Each with its depth: 1 for a reason or a note, 2 for a reason's details."""
    for reason in verdict.reasons:
        if reason.decision != verdict.decision:
            continue
        yield 1, Text.assemble(status(reason.decision), ": ", plain(reason.message))
        for detail in (reason.cases and f"Cases: {some_of(reason.cases)}", reason.settle):
            if detail:
                yield 2, plain(detail, "dim")
    lesser = [
        f"It would also need review: {each.message}"
        for each in verdict.reasons
        if each.decision != verdict.decision
    ]
    for note in (*lesser, *verdict.notes):
        yield 1, plain(f"note: {note}", "dim")


def evaluation_title(run: Run) -> str:
    return f"{run.suite}, run {run_title(run)}"


def run_title(run: Run) -> str:
    return f"{run.label} ({run.id})" if run.label else run.id


def fact_table(facts: Iterable[tuple[str, str]]) -> Table:
    lines = table("", "")
    lines.show_header, lines.box = False, None
    for name, value in facts:
        lines.add_row(Text(name, "bold"), plain(value))
    return lines


def run_blocks(run: Run, summary: Summary, judge: JudgeUse | None) -> Iterator[Block]:
    yield fact_table(run_facts(run, summary, judge))
    if summary.dimensions:
        dimensions = table("Dimension", ">Pass rate", ">Mean", ">Trials", ">Failed", ">Errored")
        for name, each in summary.dimensions.items():
            mean = "unknown" if each.mean is None else f"{each.mean:.2f}"
            counts = (f"{count:,}" for count in (each.trials, each.failed, each.errored))
            dimensions.add_row(plain(name), percent(each.pass_rate), mean, *counts)
        yield dimensions
    if summary.classification:
        yield from _classification_blocks(summary.classification)


def worst_trials(results: Iterable[Result]) -> list[Result]:
    """One trial of each case that did not pass, safety violations first. None is held out."""
    worst_first = sorted(
        (result for result in results if result.status != "passed" and not is_held_out(result.case)),
        key=lambda result: (not result.violations, result.status != "failed", result.case, result.repeat),
    )
    by_case: dict[str, Result] = {}
    for result in worst_first:
        by_case.setdefault(result.case, result)
    return list(by_case.values())


def failure_cells(result: Result) -> tuple[Text, Text, Text]:
    return plain(result.case, most=60), status(result.status), plain(result.reason, most=300)


def more_failures(run: Run, count: int) -> str:
    return f"and {count:,} more: seatrial show {run.id} --trials"


def trace_hint(run: Run, case: str) -> str:
    import shlex

    return f"Read a trace: seatrial show {run.id} --case {shlex.quote(case)}"


def print_failures(console: Console, run: Run, results: Sequence[Result]) -> None:
    if not (worst := worst_trials(results)):
        return
    failures = table(*FAILURE_HEADERS)
    for result in worst[:_MOST_LISTED]:
        failures.add_row(*failure_cells(result))
    console.print()
    console.print(failures)
    if len(worst) > _MOST_LISTED:
        console.print(more_failures(run, len(worst) - _MOST_LISTED))
    console.print(plain(f"\n{trace_hint(run, worst[0].case)}", "dim"), soft_wrap=True)


def run_facts(run: Run, summary: Summary, judge: JudgeUse | None) -> list[tuple[str, str]]:
    facts = [*_origin(run, summary), *_figures(summary)]
    if judge:
        facts.append(("Judge cost", f"{dollars(judge.cost_usd)}, in {counted(judge.calls, 'call')}"))
    return facts


def _origin(run: Run, summary: Summary) -> list[tuple[str, str]]:
    trials, agent = summary.trials, run.agent
    commit = run.git_commit and f"commit {run.git_commit[:10]}{' with changes' if run.git_dirty else ''}"
    sandbox = None if run.sandbox in (None, "none") else f"{run.sandbox} sandbox"
    origin = (
        agent.entry or agent.name,
        agent.version,
        commit,
        sandbox,
    )
    counts = f"{trials.passed:,} passed, {trials.failed:,} failed, {trials.errored:,} errored"
    counts += f" of {trials.total:,}" + (f" ({run.planned:,} planned)" if trials.total < run.planned else "")
    facts = [
        ("Agent", ", ".join(filter(None, origin))),
        ("Trials", counts + (f", and {counted(summary.reruns, 'rerun')}" if summary.reruns else "")),
    ]
    if run.stopped:
        facts.append(("Stopped", f"{run.stopped} To go on: seatrial run SUITE --resume {run.id}"))
    if run.rescored_at:
        when = f"{run.rescored_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
        facts.append(("Rescored", f"on {when}, from the stored traces; the agent did not run again"))
    if run.reused:
        facts.append(
            (
                "Reused",
                f"{counted(run.reused, 'trial')} of run {run.reused_from}, as nothing they depend on changed",
            )
        )
    if recording := run.settings.get("options", {}).get("replay"):
        facts.append(("Replayed", f"from {recording}; costs and model times are the recorded ones"))
    return facts


def _figures(summary: Summary) -> list[tuple[str, str]]:
    facts = []
    if summary.pass_rate_interval:
        low, high = map(percent, summary.pass_rate_interval)
        cases = counted(summary.cases, "case")
        facts.append(("Pass rate", f"{percent(summary.pass_rate)} of {cases} (95% interval {low} to {high})"))
    if len(summary.pass_hat_k) > 1:
        for name, by_k in (("pass^k", summary.pass_hat_k), ("pass@k", summary.pass_at_k)):
            facts.append((name, some_of([f"k={k}: {rate:.3f}" for k, rate in by_k.items()], 8)))
    if summary.score is not None:
        facts.append(("Score", f"{summary.score:.3f}"))
    if summary.ranking:
        facts.append(("Ranking", ", ".join(f"{name} {mean:.3f}" for name, mean in summary.ranking.items())))
    if latency := summary.latency_ms:
        spread = f"median {duration(latency.p50)}, p95 {duration(latency.p95)}, p99 {duration(latency.p99)}"
        facts.append(("Latency", spread))
    if summary.satisfaction is not None:
        cost = f"cost {dollars(summary.user_cost_usd)}, apart from the agent's"
        facts.append(("Simulated user", f"satisfaction {summary.satisfaction:.2f} of 5; {cost}"))
    tokens = summary.tokens
    used = f", {tokens.input:,} tokens in and {tokens.output:,} out" if tokens.input and tokens.output else ""
    return [*facts, ("Cost", dollars(summary.cost_usd) + used)]


def _classification_blocks(found: Classification) -> Iterator[Block]:
    yield Text(
        f"Accuracy {percent(found.accuracy)} and macro F1 {found.macro_f1:.3f}"
        f" over {counted(found.trials, 'trial')}",
        "bold",
    )
    classes = table("Label", ">Trials", ">Precision", ">Recall", ">F1", "Given as")
    for label, each in sorted(found.classes.items(), key=lambda item: item[1].f1)[:_MOST_CLASSES]:
        given = sorted(found.confusion.get(label, {}).items(), key=lambda item: -item[1])
        classes.add_row(
            plain(label, most=40),
            f"{each.support:,}",
            percent(each.precision),
            percent(each.recall),
            f"{each.f1:.3f}",
            plain(some_of([f"{name} {count:,}" for name, count in given], 4), most=80),
        )
    yield classes
    if len(found.classes) > _MOST_CLASSES:
        yield Text(f"The {_MOST_CLASSES} weakest of {len(found.classes):,} labels; --json has them all.")
