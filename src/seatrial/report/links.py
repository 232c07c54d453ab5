"""Build links to the dashboard. Names go in the query string, since they may hold any character."""

from typing import NamedTuple
from urllib.parse import quote, urlencode

from seatrial.core.evaluation import Evaluation
from seatrial.report.blocks import CaseLink


def at(path: str, /, **query: object) -> str:
    """Return `path` with a query string of the values that are not empty."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def run(run_id: str, page: str = "", /, **query: object) -> str:
    return at(f"/runs/{quote(run_id, safe='')}{page and '/'}{page}", **query)


def trial(run_id: str, case: str, repeat: int | None = None, **query: object) -> str:
    """Return the path of a trial's page. Without `repeat`, it shows the case's worst trial."""
    return run(run_id, "trial", case=case, repeat=repeat, **query)


def cause(run_id: str, number: int) -> str:
    return run(run_id, "trials", cause=number)


def comparison(baseline: str, candidate: str) -> str:
    return at("/compare", baseline=baseline, candidate=candidate)


def side_by_side(baseline: str, candidate: str, case: str, **repeats: int) -> str:
    return at("/compare/case", baseline=baseline, candidate=candidate, case=case, **repeats)


def of_case(link: CaseLink) -> str:
    if link.baseline:
        return side_by_side(link.baseline, link.run, link.case)
    return trial(link.run, link.case, link.repeat)


class Dashboard(NamedTuple):
    """The address at which `seatrial serve` shows the same store."""

    address: str

    def of_evaluation(self, evaluation: Evaluation) -> dict[str, str]:
        """Return the links to a run and its comparison, keyed by their labels."""
        found = {"Open the run": self.address + run(evaluation.run.id)}
        # A baseline from a file is not a run of the store.
        if (compared := evaluation.comparison) and "baseline_copy" not in evaluation.run.settings:
            found["Open the comparison"] = self.address + comparison(compared.baseline, compared.candidate)
        return found

    def of_case(self, link: CaseLink) -> str:
        return self.address + of_case(link)
