"""A run's report as one HTML file, which runs no script and fetches nothing."""

from seatrial.core.evaluation import Evaluation
from seatrial.report.html import environment
from seatrial.report.outline import Dashboard, headline
from seatrial.report.terminal import run_facts, worst_trials
from seatrial.report.text import plain


def html_report(evaluation: Evaluation, dashboard: Dashboard | None = None) -> str:
    template = environment(site=dashboard.address if dashboard else None).get_template("report.html")
    page = template.render(
        evaluation=evaluation,
        heading=headline(evaluation),
        facts=run_facts(evaluation.run, evaluation.summary, evaluation.judge_use),
        worst=worst_trials(evaluation.results),
        addresses=dashboard.of_evaluation(evaluation) if dashboard else {},
    )
    return plain(page).plain
