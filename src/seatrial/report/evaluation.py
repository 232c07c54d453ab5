"""The whole terminal report of a run."""

from rich.console import Console

from seatrial.core.evaluation import Evaluation
from seatrial.report.comparison import print_comparison
from seatrial.report.terminal import print_failures, print_run, print_verdict, run_title


def print_evaluation(console: Console, evaluation: Evaluation) -> None:
    run = evaluation.run
    print_verdict(console, evaluation.verdict, f"{run.suite}, run {run_title(run)}")
    print_run(console, run, evaluation.summary, evaluation.judge_use)
    if evaluation.comparison:
        print_comparison(console, evaluation.comparison, with_cases=False)
    print_failures(console, run, evaluation.results)
