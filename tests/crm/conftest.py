import textwrap
from datetime import UTC, datetime

import pytest

from seatrial.crm.ingest import ingest
from seatrial.crm.readers.exports import read_exports
from seatrial.crm.reading import doubtful_merges
from seatrial.graph import LiveSellerData
from tests.postgres import postgres_server, postgres_url  # noqa: F401

NOW = datetime(2026, 3, 2, 9, tzinfo=UTC)
USER = "seller@vendor.example"


class Graph:
    def __init__(self, location, folder):
        self.location, self.folder = location, folder

    def ingest(self, files, org="vendor", user=USER, **options):
        for name, text in files.items():
            (self.folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
        return ingest(
            self.location, org, user, read_exports([self.folder / name for name in files], **options)
        )

    def live(self, org="vendor", user=USER, now=NOW):
        return LiveSellerData(self.location, org=org, user=user, now=now)

    def doubts(self):
        found = doubtful_merges(self.location, "vendor", USER)
        return [(*sorted([each.left.name, each.right.name]), each.reason) for each in found]


@pytest.fixture
def graph(tmp_path):
    return Graph(str(tmp_path / "graph.db"), tmp_path)


@pytest.fixture(params=["sqlite", "postgres"])
def either_graph(request, graph):
    if request.param == "postgres":
        graph.location = request.getfixturevalue("postgres_url")
    return graph
