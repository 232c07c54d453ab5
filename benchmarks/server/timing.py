"""Timed requests, and the table of their times."""

import re
import sys
from collections import defaultdict
from enum import Enum
from statistics import median
from typing import NamedTuple

from fastapi.routing import iter_route_contexts

from seatrial.store.schema import figures

_NOISE_SECONDS = 0.03


class Job(Enum):
    """How the work that a request asks for grows with the cases."""

    FIXED = "fixed"
    KEPT = "all cases, once"
    WHOLE = "all cases"


class Row(NamedTuple):
    route: str
    note: str
    job: Job

    def __str__(self):
        return f"`{self.route}`{', ' * bool(self.note)}{self.note}"


def routes_of(app):
    return {
        f"{method} {each.path_format or each.original_route.path_format}"
        for each in iter_route_contexts(app.routes)
        for method in each.methods or ["WS"]
    }


class Timer:
    """Makes requests of one server. Before the first of each row, the store forgets its figures."""

    def __init__(self, server, clock):
        self.server, self._clock = server, clock
        self._token = server.token("admin")
        self.http = server.http
        self.http.headers["authorization"] = f"Bearer {self._token}"
        self.http.timeout = 600
        self.seconds = defaultdict(list)

    def __call__(self, route, job=Job.FIXED, note="", *, answers=200, send=None, **values):
        """`values` fill the path, and the rest are the query. `send` has httpx's `json`, `data` and the like."""
        method, path = route.split()
        address = re.sub(r"{(\w+)}", lambda name: str(values.pop(name[1])), path)
        times = self.seconds[Row(route, note, job)]
        if not times:
            with self.server.store.db.write() as connection:
                connection.execute(figures.delete())
        started = self._clock()
        if method == "WS":
            with self.server.socket(address, authorization=f"Bearer {self._token}") as socket:
                answer = socket.recv()
        else:
            answer = self.http.request(method, address, params=values, **send or {})
            if answer.status_code != answers:
                sys.exit(f"{route} answered {answer.status_code}, not {answers}: {answer.text[-2000:]}")
        times.append(self._clock() - started)
        return answer


def table(sizes):
    """`sizes` has the seconds of each row, by the number of cases."""
    yield "| Request | Expected work | " + " | ".join(f"{count:,} cases" for count in sizes) + " |"
    yield "|---|---|" + "--:|" * len(sizes)
    for row in next(iter(sizes.values())):
        cells = (
            f"{milliseconds(first)} / {milliseconds(p95(again))}"
            for first, *again in (each[row] for each in sizes.values())
        )
        yield f"| {row} | {row.job.value} | {' | '.join(cells)} |"


def outgrowing(sizes):
    """From the last size but one to the last, with room for noise: twice what the job allows, and 30 ms."""
    if len(sizes) < 2:
        return
    *_, (few, before), (many, after) = sizes.items()
    for row in after:
        for name, pick, may_grow in (
            ("first", lambda times: times[0], row.job is not Job.FIXED),
            ("repeated", lambda times: median(times[1:]), row.job is Job.WHOLE),
        ):
            was, now = pick(before[row]), pick(after[row])
            if now > was * (2 * many / few if may_grow else 2) + _NOISE_SECONDS:
                yield f"{row}, {name}: {milliseconds(was)} ms at {few:,} cases and {milliseconds(now)} ms at {many:,}"


def p95(seconds):
    return sorted(seconds)[-1 - len(seconds) // 20]


def milliseconds(seconds):
    return f"{seconds * 1000:,.0f}"
