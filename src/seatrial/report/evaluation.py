"""Build a run's report as blocks, for every format. The verdict comes first."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from seatrial.analysis.trials import worst_trials
from seatrial.core.evaluation import Evaluation, JudgeUse
from seatrial.core.run import Run
from seatrial.core.score import Result
from seatrial.core.summary import Classification, Summary
from seatrial.core.text import counted, some_of
from seatrial.report.blocks import (
    Bar,
    Block,
    CaseLink,
    Cell,
    Column,
    Command,
    Facts,
    Format,
    Heading,
    Paragraph,
    Table,
    VerdictBlock,
    tabulate,
)
from seatrial.report.comparison import comparison_blocks
from seatrial.report.format import dollars, duration, figure, first_of, percent, utc

_MOST_FAILURES = {"terminal": 10, "markdown": 50, "html": 500}
_MOST_LABELS = {"terminal": 12, "markdown": 12, "html": 30}


def run_report(evaluation: Evaluation, form: Format) -> Iterator[Block]:
    """Yield the whole report. To add a section to every format, add it here."""
    run, summary = evaluation.run, evaluation.summary

    def section(title: str, blocks: Iterable[Block]) -> Iterable[Block]:
        # In text, a table's header row is heading enough.
        return [Heading(title), *blocks] if form == "html" else blocks

    yield verdict_block(evaluation)
    yield from section("Summary", [Facts(run_facts(run, summary, evaluation.judge_use))])
    if summary.dimensions:
        yield from section("Dimensions", [dimensions_table(summary, form)])
    if summary.classification:
        yield from section("Labels", classification_blocks(summary.classification, form))
    if evaluation.comparison:
        stored = "baseline_copy" not in run.settings
        yield from comparison_blocks(evaluation.comparison, form, standalone=False, baseline_stored=stored)
    if worst := worst_trials(evaluation.results):
        yield from section("Cases that did not pass", _failure_blocks(run, worst, form))


def verdict_block(evaluation: Evaluation) -> VerdictBlock:
    run = evaluation.run
    title = f"{run.suite}, run {run.label} ({run.id})" if run.label else f"{run.suite}, run {run.id}"
    return VerdictBlock(evaluation.verdict, title, run.id)


def dimensions_table(summary: Summary, form: Format) -> Table:
    html, by_name = form == "html", summary.dimensions

    def bar(name: str) -> Cell:
        each = by_name[name]
        return Cell(detail=Bar(each.trials - each.failed, each.failed, each.errored))

    def failed(name: str) -> str:
        return f"{by_name[name].failed:,}" + (f" of {by_name[name].trials:,}" if html else "")

    columns: list[Column[str]] = [
        Column("Dimension", str, "name"),
        Column("", bar, "chart", minor=True, shown=html),
        Column("Pass rate", lambda name: percent(by_name[name].pass_rate)),
        Column("Mean", lambda name: figure(by_name[name].mean), minor=True),
        Column("Trials", lambda name: f"{by_name[name].trials:,}", shown=not html),
        Column("Failed", failed),
        Column("Errored", lambda name: f"{by_name[name].errored:,}"),
    ]
    return tabulate("Dimensions", by_name, columns, form)


def classification_blocks(found: Classification, form: Format) -> Iterator[Block]:
    """Yield the accuracy, and a table of the labels with the lowest F1."""
    html, classes, most = form == "html", found.classes, _MOST_LABELS[form]

    def given_as(label: str) -> Cell:
        given = sorted(found.confusion.get(label, {}).items(), key=lambda item: -item[1])
        return Cell(some_of([f"{name} {count:,}" for name, count in given], 4), detail=given[:4])

    accuracy = (
        f"Accuracy {percent(found.accuracy)} and macro F1 {found.macro_f1:.3f}"
        f" over {counted(found.trials, 'trial')}"
    )
    yield Paragraph(f"{accuracy}. Weakest first.") if html else Heading(accuracy)
    columns: list[Column[str]] = [
        Column("Label", str, "name", 40),
        Column("Trials", lambda label: f"{classes[label].support:,}"),
        Column("Precision", lambda label: percent(classes[label].precision)),
        Column("Recall", lambda label: percent(classes[label].recall)),
        Column("F1", lambda label: f"{classes[label].f1:.3f}"),
        Column("Given as", given_as, "text", 80, minor=True),
    ]
    yield tabulate("Labels", sorted(classes, key=lambda label: classes[label].f1)[:most], columns, form)
    if len(classes) > most:
        cut = f"The {most} weakest of {len(classes):,} labels; --json has them all."
        yield Paragraph(first_of(most, len(classes)), quiet=True) if html else Paragraph(cut)


def trials_table(run_id: str, results: Iterable[Result], form: Format) -> Table:
    html = form == "html"
    columns: list[Column[Result]] = [
        Column(
            "Case",
            lambda each: Cell(each.case, note=f"repeat {each.repeat}" if each.repeat else ""),
            "name",
            60,
        ),
        Column(
            "Status",
            lambda each: Cell("unsafe" if html and each.violations else each.status, each.status),
            "status",
        ),
        Column("Why", lambda each: each.reason, "long", 300),
        Column("Latency", lambda each: duration(each.latency_ms), minor=True, shown=html),
        Column("Cost", lambda each: dollars(each.cost_usd), minor=True, shown=html),
    ]
    return tabulate("Trials", results, columns, form, lambda each: CaseLink(run_id, each.case, each.repeat))


def trace_hint(run: Run, case: str) -> str:
    return f"Read a trace: seatrial show {run.id} --case {shlex.quote(case)}"


def _failure_blocks(run: Run, worst: Sequence[Result], form: Format) -> Iterator[Block]:
    most = _MOST_FAILURES[form]
    yield trials_table(run.id, worst[:most], form)
    if len(worst) > most:
        more = f"and {len(worst) - most:,} more: seatrial show {run.id} --trials"
        yield Paragraph(first_of(most, len(worst)), quiet=True) if form == "html" else Paragraph(more)
    if form == "terminal":
        yield Command(trace_hint(run, worst[0].case))


def run_facts(run: Run, summary: Summary, judge: JudgeUse | None) -> list[tuple[str, str]]:
    """Return what ran and its main figures, as names and values."""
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
        ("Trials", counts + (f", and {counted(summary.reruns, 'extra trial')}" if summary.reruns else "")),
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
