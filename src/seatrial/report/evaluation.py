"""The whole terminal report of a run."""

from collections.abc import Iterator

from rich.console import Console

from seatrial.core.evaluation import Evaluation
from seatrial.report.comparison import comparison_blocks
from seatrial.report.terminal import evaluation_title, print_failures, print_verdict, run_blocks
from seatrial.report.text import Block, print_blocks


def print_evaluation(console: Console, evaluation: Evaluation) -> None:
    print_verdict(console, evaluation.verdict, evaluation_title(evaluation.run))
    print_blocks(console, evidence_blocks(evaluation))
    print_failures(console, evaluation.run, evaluation.results)


def evidence_blocks(evaluation: Evaluation) -> Iterator[Block]:
    yield from run_blocks(evaluation.run, evaluation.summary, evaluation.judge_use)
    if evaluation.comparison:
        yield from comparison_blocks(evaluation.comparison, with_cases=False)
