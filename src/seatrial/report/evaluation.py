"""Build a run's report, and the comparison of two runs, as blocks for every format. The verdict comes first."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from seatrial.analysis.acceptance import why_not_acceptable
from seatrial.analysis.metrics import is_dimension, points
from seatrial.analysis.trials import worst_trials
from seatrial.core.comparison import CaseChange, Comparison, MetricComparison, Power, Slice
from seatrial.core.evaluation import Evaluation, JudgeUse
from seatrial.core.run import Run
from seatrial.core.score import Result
from seatrial.core.summary import Classification, Summary
from seatrial.core.text import counted, some_of
from seatrial.report import links
from seatrial.report.attacks import attack_blocks
from seatrial.report.blocks import (
    Bar,
    Block,
    CaseLink,
    Cell,
    Column,
    Command,
    Details,
    Facts,
    Format,
    Heading,
    Interval,
    Paragraph,
    Table,
    VerdictBlock,
    tabulate,
)
from seatrial.report.causes import MOST_CAUSES, causes_block
from seatrial.report.format import (
    UNITS,
    dollars,
    duration,
    first_of,
    percent,
    printable,
    signed_points,
    utc,
)
from seatrial.report.reach import reach_blocks

_MOST_FAILURES = {"terminal": 10, "markdown": 50, "html": 500}
_MOST_LABELS = {"terminal": 12, "markdown": 12, "html": 30}
_MOST_CHANGES = {"terminal": 10, "markdown": 10, "html": 500}
_METRIC_NAMES = {"pass_rate": "pass rate", "latency_ms": "latency", "cost_usd": "cost"}
_CHART_LEGEND = (
    "The dashed line is no change. "
    "Rates change in points and share one scale; latency and cost have their own."
)


def run_report(
    evaluation: Evaluation,
    form: Format,
    *,
    accept_hint: bool = True,
    explain_hint: bool = False,
    details: bool = True,
) -> Iterator[Block]:
    """Yield the verdict, the causes, the main figures and what to do next. `details` adds all other figures."""
    run, summary, causes = evaluation.run, evaluation.summary, evaluation.causes
    yield verdict_block(evaluation)._replace(explained={case for each in causes for case in each.cases})
    if causes:
        most = len(causes) if details and form == "terminal" else MOST_CAUSES[form]
        yield from _section("Causes", [causes_block(run.id, causes, most)], form)
    if summary.attacks:
        yield from _section("Attacks", attack_blocks(summary.attacks, form), form)
    yield from _section("Summary", [Facts(_main_facts(evaluation))], form)
    if details:
        yield Details("All figures and cases", list(_details(evaluation, form)))
    elif evaluation.comparison:
        yield from reach_blocks(evaluation.comparison, details=False)
    if explain_hint:
        yield Command(f"Find the lines that made cases worse: seatrial explain {run.id}")
    yield from _next_commands(evaluation, form, accept_hint, details)


def _section(title: str, blocks: Iterable[Block], form: Format) -> Iterable[Block]:
    # In text, a table's header row is heading enough.
    return [Heading(title), *blocks] if form == "html" else blocks


def _main_facts(evaluation: Evaluation) -> list[tuple[str, str]]:
    summary, comparison = evaluation.summary, evaluation.comparison
    facts = _origin(evaluation.run, summary)
    rates = [f"{name} {percent(each.pass_rate)}" for name, each in summary.dimensions.items()]
    if rates:
        facts.append(("Passed on", ", ".join(rates)))
    if (k := max(summary.pass_hat_k, key=int, default="1")) != "1":
        facts.append(
            (f"pass^{k}", f"{summary.pass_hat_k[k]:.3f}, the chance that a case passes {k} times running")
        )
    if labels := summary.classification:
        facts.append(("Labels", f"accuracy {percent(labels.accuracy)}, macro F1 {labels.macro_f1:.3f}"))
    if comparison:
        facts.append(("Baseline", _against(comparison)))
    cost = dollars(summary.cost_usd)
    if judge := evaluation.judge_use:
        cost += f", and {dollars(judge.cost_usd)} for {counted(judge.calls, 'judge call')}"
    latency = f"; median latency {duration(summary.latency_ms.p50)}" if summary.latency_ms else ""
    return [*facts, ("Cost", cost + latency)]


def _against(comparison: Comparison) -> str:
    if not (rate := comparison.metrics.get("pass_rate")):
        return f"{comparison.baseline_name}, with no comparable case"
    before = (
        f"{comparison.baseline_name} passed {percent(rate.baseline)} of {counted(comparison.cases, 'case')}"
    )
    return f"{before}, and this run {percent(rate.candidate)}"


def _details(evaluation: Evaluation, form: Format) -> Iterator[Block]:
    run, summary = evaluation.run, evaluation.summary
    yield Facts(_figures(summary))
    if summary.dimensions:
        yield from _section("Dimensions", [dimensions_table(summary, form)], form)
    if summary.classification:
        yield from _section("Labels", classification_blocks(summary.classification, form), form)
    if evaluation.comparison:
        stored = "baseline_copy" not in run.settings
        yield from comparison_blocks(evaluation.comparison, form, standalone=False, baseline_stored=stored)
    if worst := worst_trials(evaluation.results):
        yield from _section("Cases that did not pass", _failure_blocks(run, worst, form), form)


def _next_commands(
    evaluation: Evaluation, form: Format, accept_hint: bool, details: bool
) -> Iterator[Command]:
    run, verdict = evaluation.run, evaluation.verdict
    if evaluation.causes and form != "html":
        [worst] = causes_block(run.id, evaluation.causes, 1).lines
        yield Command(printable(trace_hint(run, worst.cause.example.case)))
        if worst.cause.trials[1:]:
            yield Command(f"List a cause's trials: seatrial show {run.id} --cause {worst.number}")
    if not details and (evaluation.causes or evaluation.comparison):
        command = [
            "seatrial",
            "gate" if evaluation.gate_options else "show",
            run.id,
            *evaluation.gate_options,
        ]
        yield Command(printable(f"See all figures: {shlex.join(command)} --details"))
    if accept_hint and not (why_not_acceptable(verdict) or verdict.is_partial):
        command = ["seatrial", "accept", run.id, *evaluation.gate_options]
        yield Command(printable(f'To ship it as it is: {shlex.join(command)} --reason "..."'))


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
        Column("Trials", lambda name: f"{by_name[name].trials:,}", shown=not html),
        Column("Failed", failed),
        Column("Errored", lambda name: f"{by_name[name].errored:,}"),
    ]
    return tabulate("Dimensions", by_name, columns, form)


def classification_blocks(found: Classification, form: Format, run_id: str = "") -> Iterator[Block]:
    """Yield the accuracy, and a table of the labels with the lowest F1."""
    html, classes, most = form == "html", found.classes, _MOST_LABELS[form]

    def link(label: str) -> str:
        is_listed = run_id and classes[label].support
        return links.run(run_id, "trials", expected_label=label, extra="false") if is_listed else ""

    def given_as(label: str) -> Cell:
        given = sorted(found.confusion.get(label, {}).items(), key=lambda item: -item[1])
        return Cell(
            some_of([f"{name} {count:,}" for name, count in given], 4), detail=given[:4], link=link(label)
        )

    accuracy = (
        f"Accuracy {percent(found.accuracy)} and macro F1 {found.macro_f1:.3f}"
        f" over {counted(found.trials, 'trial')}"
    )
    yield Paragraph(f"{accuracy}. Weakest first.") if html else Heading(accuracy)
    columns: list[Column[str]] = [
        Column("Label", str, "name", 40),
        Column("Trials", lambda label: Cell(f"{classes[label].support:,}", link=link(label))),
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


def comparison_report(comparison: Comparison, title: str, form: Format) -> Iterator[Block]:
    """Yield the report of `seatrial compare`."""
    yield VerdictBlock(comparison.verdict, title, comparison.candidate)
    yield from comparison_blocks(comparison, form, standalone=True)


def comparison_blocks(
    comparison: Comparison, form: Format, *, standalone: bool, baseline_stored: bool = True
) -> Iterator[Block]:
    """Yield the metrics and the cases that changed.

    Inside a run's text report the regressed cases are only named, since its table of failures says why.
    A baseline that came from a file is not `baseline_stored`, and has no page to link to.
    """
    html, most = form == "html", _MOST_CHANGES[form]
    yield Heading(f"Against {comparison.baseline_name}, on {counted(comparison.cases, 'comparable case')}")
    yield from metrics_blocks(comparison, form, statistics=not html)
    for cause, cases in msgspec.structs.asdict(comparison.incomparable).items():
        if cases:
            yield Paragraph(f"Not compared, {cause.replace('_', ' ')}: {some_of(cases)}", quiet=True)
    for label, changes in (("Regressed", comparison.regressed), ("Improved", comparison.improved)):
        if not changes:
            continue
        if html:
            yield Heading(label)
            yield changes_table(comparison, changes[:most], label, form, baseline_stored)
            if len(changes) > most:
                yield Paragraph(first_of(most, len(changes)), quiet=True)
        elif standalone and label == "Regressed":
            yield changes_table(comparison, changes[:most], f"{label} ({len(changes):,})", form)
        else:
            yield Paragraph(f"{label}: {some_of([change.case for change in changes])}")
    if not html and (moved := [each for each in comparison.slices if each.diff]):
        yield _slices_table(moved[:most], form)


def metrics_blocks(comparison: Comparison, form: Format, statistics: bool) -> Iterator[Block]:
    """Yield the table of metrics and the notes on it. `statistics` adds Welch's p and Cohen's d."""
    yield from reach_blocks(comparison)
    notes = []
    if comparison.sequential:
        notes.append(
            "The verdict is about these very cases. The intervals and p-values are about other cases like them, "
            "so they are less certain."
        )
    elif comparison.power:
        notes.append(power_sentence(comparison.power))
    if comparison.metrics:
        yield _metrics_table(comparison.metrics, form, statistics)
        if form == "html":
            notes = [" ".join([_CHART_LEGEND, *notes])]
    yield from (Paragraph(note, quiet=True) for note in notes)


def changes_table(
    comparison: Comparison,
    changes: Sequence[CaseChange],
    label: str,
    form: Format,
    baseline_stored: bool = True,
) -> Table:
    html, baseline = form == "html", comparison.baseline if baseline_stored else None
    columns: list[Column[CaseChange]] = [
        Column(
            "Case" if html else label,
            lambda each: Cell(each.case, note="by score" if each.metric == "score" else ""),
            "name",
            60,
        ),
        Column("Baseline", lambda each: percent(each.baseline), shown=not html),
        Column("Candidate", lambda each: percent(each.candidate), shown=not html),
        Column(
            "Baseline → candidate",
            lambda each: f"{percent(each.baseline)} → {percent(each.candidate)}",
            shown=html,
        ),
        Column("Why the worse side failed" if html else "Why", lambda each: each.reason, "long", 300),
    ]
    return tabulate(
        label,
        changes,
        columns,
        form,
        lambda each: CaseLink(comparison.candidate, each.case, baseline=baseline),
    )


def power_sentence(power: Power) -> str:
    """Say what drop these cases can detect, and how many more would detect `max_drop`."""
    if power.detectable_drop is None:
        found = "These cases are too few for a test to detect any drop."
    else:
        found = f"Smallest drop these cases can detect: {points(power.detectable_drop)}."
    if power.cases_needed is None or (power.detectable_drop or 1) <= power.max_drop:
        return found
    repeats = f", or {counted(power.repeats_needed, 'repeat')}" if power.repeats_needed else ""
    needed = counted(power.cases_needed, "case")
    return f"{found} Detecting {power.max_drop * 100:g} points would take {needed}{repeats}."


def _metrics_table(metrics: dict[str, MetricComparison], form: Format, statistics: bool) -> Table:
    html = form == "html"
    rates_reach = _reach(each for name, each in metrics.items() if name not in UNITS)

    def title(name: str) -> Cell:
        each = metrics[name]
        note = counted(each.cases, "case") + (", gated" if each.gated else "")
        shown = f"{name} score" if is_dimension(name) else _METRIC_NAMES.get(name, name) if html else name
        return Cell(shown, "strong" if each.gated else "", note)

    def change(name: str) -> Cell:
        each = metrics[name]
        return Cell(_change(name, each.diff), note=_interval(name, each) or "no interval")

    def interval(name: str) -> Cell:
        each = metrics[name]
        reach = _reach([each]) if name in UNITS else rates_reach
        chart = Interval(each.diff, each.ci_low, each.ci_high, reach)
        return Cell(tone=each.winner, detail=chart) if html else Cell(_interval(name, each) or "-")

    def better(name: str) -> Cell:
        each = metrics[name]
        return Cell("unclear" if each.winner == "tie" and (html or each.diff) else each.winner, each.winner)

    def effect_size(name: str) -> str:
        return "-" if (d := metrics[name].cohen_d) is None else f"{d:.2f}"

    columns: list[Column[str]] = [
        Column("Metric", title, "metric"),
        Column("Cases", lambda name: f"{metrics[name].cases:,}", shown=not html),
        Column("Baseline", lambda name: UNITS.get(name, percent)(metrics[name].baseline), minor=True),
        Column("Candidate", lambda name: UNITS.get(name, percent)(metrics[name].candidate), minor=True),
        Column("Change", change, "change"),
        Column("95% interval", interval, "chart" if html else "number"),
        Column("p", lambda name: _p_value(metrics[name].p_value), minor=True),
        Column("Welch p", lambda name: _p_value(metrics[name].welch_p), minor=True, shown=statistics),
        Column("d", effect_size, minor=True, shown=statistics),
        Column("Better", better, "status", minor=True),
    ]
    return tabulate("Metrics", metrics, columns, form)._replace(dense=True)


def _slices_table(slices: Sequence[Slice], form: Format) -> Table:
    columns: list[Column[Slice]] = [
        Column("Slice", lambda each: f"{each.by} {each.name}", "name", 50),
        Column("Cases", lambda each: f"{each.cases:,}"),
        Column("Baseline", lambda each: percent(each.baseline)),
        Column("Candidate", lambda each: percent(each.candidate)),
        Column("Change", lambda each: signed_points(each.diff)),
    ]
    return tabulate("Slices", slices, columns, form)


def _change(metric: str, amount: float) -> str:
    """Format a change with its sign: in the metric's unit if it has one, and otherwise in points."""
    return "+" * (amount > 0) + UNITS[metric](amount) if metric in UNITS else signed_points(amount)


def _interval(name: str, metric: MetricComparison) -> str | None:
    low, high = metric.ci_low, metric.ci_high
    return None if low is None or high is None else f"{_change(name, low)} to {_change(name, high)}"


def _reach(metrics: Iterable[MetricComparison]) -> float:
    """Return half the width of an axis that is centred on zero and holds all these intervals."""
    values = (value for each in metrics for value in (each.diff, each.ci_low, each.ci_high))
    return max((abs(value) for value in values if value), default=1.0) * 1.08


def _p_value(p: float | None) -> str:
    return "-" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
