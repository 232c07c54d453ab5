"""The review queue and a judge's calibration, in a terminal."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from seatrial.core.calibration import Biases, Estimate, PairFindings, ScoreFindings, Skill
from seatrial.core.run import Run
from seatrial.core.text import counted
from seatrial.labels.calibrate import CalibrationReport
from seatrial.labels.labelling import ReviewItem
from seatrial.labels.recorded import RecordedReport
from seatrial.report.format import percent
from seatrial.report.text import fact_table, plain, print_more, table

_MOST_SHOWN = 20
SKILLS: dict[Skill, Text] = {
    "above_chance": Text("better than chance", "green"),
    "chance": Text("no better than chance", "red"),
    "unknown": Text("too few random labels of good and of bad work to tell its skill", "yellow"),
}
SCORE_UNITS = (
    "points more in the standard order",
    "points more for twice the length",
    "points more for its own model",
)
_PAIR_UNITS = (
    "lead in wins for the answer shown first",
    "more wins for the longer answer than people give",
    "more wins for its own model than people give",
)


def print_queue(console: Console, run: Run, items: Sequence[ReviewItem]) -> None:
    if not items:
        console.print(f"Nothing waits for a label. To check the judge: seatrial review {run.id} --sample 50")
        return
    for item in items[:_MOST_SHOWN]:
        console.print(plain(f"{item.id}  {item.case}, repeat {item.repeat}, {item.dimension}", "bold"))
        shown = {
            "Why": item.why,
            "Question": item.question,
            "Task": item.task,
            "Expected": item.expected,
            "Calls": item.calls,
            "Answer": item.answer,
            "Label": f"{item.label:g} {item.by}" if item.label else "",
        }
        console.print(fact_table((name, text) for name, text in shown.items() if text))
        console.print()
    print_more(console, len(items) - _MOST_SHOWN, "--out labels.csv writes them all")
    console.print(f"Score each from 1 to 5, where 4 passes: seatrial label {run.id} ID SCORE")


def print_calibration(console: Console, report: CalibrationReport) -> None:
    standing = report.standing
    console.print(plain(f"Judge {', '.join(report.judge_models)}", "bold"))
    means = {each.name: each for each in report.means}
    for findings in standing.dimensions:
        offset = standing.offsets.get(findings.name)
        more = [("Correction", f"{offset:+g}, applied to each score" if offset else "none")]
        if findings.name in standing.picked:
            more.append(
                ("Labels", f"not random, so they correct nothing: seatrial review {report.run} --sample 50")
            )
        if mean := means.get(findings.name):
            whole = f"if people labelled all {counted(mean.trials, 'trial')} of run {report.run}"
            more += [
                ("Mean", f"{spelt(mean.mean, '.2f')} {whole}"),
                ("Pass rate", spelt(mean.pass_rate, ".0%")),
            ]
        _print_scores(console, findings, more)
    if loss := standing.screening_loss:
        state = "stays on" if standing.screening else "is off"
        console.print(f"\nScreening {state}: it loses up to {spelt(loss, '.1%')} of agreement with people.")
    for change in standing.drift:
        console.print(
            plain(f"\nThe judge has drifted. {change} Older labels no longer correct it.", "yellow")
        )


def print_recorded(console: Console, reports: Sequence[RecordedReport]) -> None:
    for report in reports:
        console.print(plain(f"Judge {report.judge}", "bold"))
        for findings in report.dimensions:
            _print_scores(console, findings, [])
        if report.pairwise:
            _print_pairs(console, report.pairwise)
        console.print()


def _print_scores(console: Console, found: ScoreFindings, more: list[tuple[str, str]]) -> None:
    console.print(plain(f"\n{found.name}, on {counted(found.labels, 'label')}:"), SKILLS[found.skill])
    facts = [
        ("Agreement", f"{percent(found.agreement)} on pass or fail, kappa {figure(found.kappa)}"),
        ("Correlation", f"Pearson {figure(found.pearson)}, Spearman {figure(found.spearman)}"),
        ("Offset", f"{spelt(found.offset, '+.2f')}, people less judge" if found.offset else "unknown"),
        *bias_facts(found.biases, "+.2f", SCORE_UNITS),
    ]
    if found.unscored:
        facts.append(("Unscored", f"the judge gave {found.unscored:,} of them no score from 1 to 5"))
    console.print(fact_table([*facts, *more]))
    confusion = table("People", *(f">Judge {score}" for score in range(1, 6)))
    for label, counts in enumerate(found.confusion, 1):
        confusion.add_row(str(label), *(f"{count:,}" for count in counts))
    console.print()
    console.print(confusion)


def _print_pairs(console: Console, found: PairFindings) -> None:
    console.print(f"On {counted(found.pairs, 'pair')}:", SKILLS[found.skill])
    facts = [
        ("Accuracy", f"{percent(found.accuracy)}, kappa {' and '.join(map(figure, found.kappa))}"),
        ("Same in both orders", percent(found.order_agreement)),
        *bias_facts(found.biases, "+.0%", _PAIR_UNITS),
        *(
            (
                f"People chose {label}",
                "the judge " + ", ".join(f"{side} {count:,}" for side, count in row.items()),
            )
            for label, row in found.confusion.items()
        ),
    ]
    console.print(fact_table(facts))


def bias_facts(biases: Biases, form: str, units: Sequence[str]) -> Iterable[tuple[str, str]]:
    found = {"Position": biases.position, "Length": biases.length, "Self-preference": biases.self_preference}
    for (name, estimate), unit in zip(found.items(), units, strict=True):
        yield f"{name} bias", f"{spelt(estimate, form)} {unit}" if estimate else "not measured"


def spelt(estimate: Estimate, form: str) -> str:
    return f"{estimate.value:{form}} ({estimate.low:{form}} to {estimate.high:{form}})"


def figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"
