"""A verdict and its evidence, for a terminal. The verdict comes first."""

import shlex
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from seatrial.analysis.trials import worst_trials
from seatrial.core.comparison import Comparison
from seatrial.core.evaluation import Evaluation, JudgeUse
from seatrial.core.run import Run
from seatrial.core.score import Result
from seatrial.core.summary import Classification, Summary
from seatrial.core.text import counted, some_of
from seatrial.core.verdict import Verdict
from seatrial.report.comparison import comparison_blocks
from seatrial.report.format import dollars, duration, figure, percent, utc
from seatrial.report.terminal import STATUS_STYLES, Block, fact_table, plain, print_blocks, status, table

FAILURE_HEADERS = ("Case", "Status", "Why")
_MOST_LISTED = 10
_MOST_CLASSES = 12


def print_evaluation(console: Console, evaluation: Evaluation) -> None:
    print_verdict(console, evaluation.verdict, evaluation_title(evaluation.run))
    print_blocks(console, evidence_blocks(evaluation))
    _print_failures(console, evaluation.run, evaluation.results)


def print_comparison(console: Console, comparison: Comparison, title: str) -> None:
    print_verdict(console, comparison.verdict, title)
    print_blocks(console, comparison_blocks(comparison, with_cases=True))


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
    return f"{run.suite}, run {run.label} ({run.id})" if run.label else f"{run.suite}, run {run.id}"


def evidence_blocks(evaluation: Evaluation) -> Iterator[Block]:
    summary = evaluation.summary
    yield fact_table(run_facts(evaluation.run, summary, evaluation.judge_use))
    if summary.dimensions:
        dimensions = table("Dimension", ">Pass rate", ">Mean", ">Trials", ">Failed", ">Errored")
        for name, each in summary.dimensions.items():
            counts = (f"{count:,}" for count in (each.trials, each.failed, each.errored))
            dimensions.add_row(plain(name), percent(each.pass_rate), figure(each.mean), *counts)
        yield dimensions
    if summary.classification:
        yield from _classification_blocks(summary.classification)
    if evaluation.comparison:
        yield from comparison_blocks(evaluation.comparison, with_cases=False)


def failure_cells(result: Result) -> tuple[Text, Text, Text]:
    return plain(result.case, most=60), status(result.status), plain(result.reason, most=300)


def more_failures(run: Run, count: int) -> str:
    return f"and {count:,} more: seatrial show {run.id} --trials"


def trace_hint(run: Run, case: str) -> str:
    return f"Read a trace: seatrial show {run.id} --case {shlex.quote(case)}"


def _print_failures(console: Console, run: Run, results: Sequence[Result]) -> None:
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
    origin = (agent.entry or agent.name, agent.version, commit, sandbox)
    counts = f"{trials.passed:,} passed, {trials.failed:,} failed, {trials.errored:,} errored"
    counts += f" of {trials.total:,}" + (f" ({run.planned:,} planned)" if trials.total < run.planned else "")
    facts = [
        ("Agent", ", ".join(filter(None, origin))),
        ("Trials", counts + (f", and {counted(summary.reruns, 'rerun')}" if summary.reruns else "")),
    ]
    if run.stopped:
        facts.append(("Stopped", f"{run.stopped} To go on: seatrial run SUITE --resume {run.id}"))
    if run.rescored_at:
        when = utc(run.rescored_at)
        facts.append(("Rescored", f"on {when}, from the stored traces; the agent did not run again"))
    if run.reused:
        reused = f"{counted(run.reused, 'trial')} of run {run.reused_from}"
        facts.append(("Reused", f"{reused}, as nothing they depend on changed"))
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
