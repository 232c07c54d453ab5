"""The dashboard's paths. Names go in the query, since they may hold any character."""

from urllib.parse import quote, urlencode


def at(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def run(run_id: str, page: str = "", /, **query: object) -> str:
    return at(f"/runs/{quote(run_id, safe='')}{page and '/'}{page}", **query)


def trial(run_id: str, case: str, repeat: int | None = None, **query: object) -> str:
    """With no `repeat`, the case's worst trial."""
    return run(run_id, "trial", case=case, repeat=repeat, **query)


def comparison(baseline: str, candidate: str) -> str:
    return at("/compare", baseline=baseline, candidate=candidate)


def side_by_side(baseline: str, candidate: str, case: str, **repeats: int) -> str:
    return at("/compare/case", baseline=baseline, candidate=candidate, case=case, **repeats)
