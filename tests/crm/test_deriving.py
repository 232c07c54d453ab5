"""An ingest makes only some nodes again, and must leave the graph as if it had made them all."""

import random
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
import sqlalchemy as sa

from seatrial.crm import database
from seatrial.crm.activities import add_activities
from seatrial.crm.correspondents import first_records, identify
from seatrial.crm.directory import Directory
from seatrial.crm.ingest import ingest
from seatrial.crm.model import Participant
from seatrial.crm.records import (
    SHARED,
    CompanyRecord,
    EmailRecord,
    Layer,
    MeetingRecord,
    Occurrence,
    PersonRecord,
    SourcedRecord,
    TranscriptRecord,
    email_key,
)
from seatrial.crm.selection import links_of
from seatrial.crm.writing import GraphWriter
from tests.crm.conftest import USER

NAMES = ["Alfa Sample", "A. Sample", "Kilo Specimen", ""]
ADDRESSES = ["alfa@anvils.example", "alfa.sample@gmail.com", "kilo@drums.example", ""]


def some_record(chance):
    """From so few keys, people and days that records keep meeting and replacing each other."""

    def moment():
        return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(chance.randrange(4), hours=chance.choice([0, 9]))

    def people():
        return tuple(Participant(chance.choice(NAMES), chance.choice(ADDRESSES)) for _ in range(2))

    key, title = str(chance.randrange(4)), chance.choice(["Review", "Signing"])
    thread = tuple(map(str, chance.sample(range(8), chance.choice([1, 2, 2]))))
    series = tuple(Occurrence(moment(), None, title, people()) for _ in range(chance.randrange(3)))
    email = (email_key(thread[0]), EmailRecord(moment(), people(), thread))
    return chance.choice(
        [
            email,
            email,
            (f"meetings:{key}", MeetingRecord(series)),
            (f"transcripts:{key}", TranscriptRecord(moment(), title, f"{chance.choice(NAMES)}: Hello.")),
            (f"contacts:{key}", PersonRecord(chance.choice(NAMES[:3]), (chance.choice(ADDRESSES[:3]),))),
            (f"companies:{key}", CompanyRecord(title, chance.choice(["anvils.example", "drums.example"]))),
        ]
    )


def assert_as_if_made_afresh(location):
    with database.transaction(database.open_graph(location)) as connection:
        graph = GraphWriter(connection, "vendor")
        directory = Directory("vendor", graph.records(SHARED))
        own, records = Layer("vendor", USER), graph.records(USER)
        add_activities(own, identify(directory, own, first_records(records)), records)
        wanted = {
            id: (msgspec.to_builtins(node.value), node.records)
            for id, node in (directory.layer.nodes | own.nodes).items()
        }
        nodes, edges, doubts = (
            connection.execute(sa.select(table)).all()
            for table in (database.nodes, database.edges, database.doubts)
        )
    assert {each.id: (msgspec.json.decode(each.data), each.records) for each in nodes} == wanted
    assert {(each.source, each.relation, each.target) for each in edges} == {
        (id, *link) for id, (row, _) in wanted.items() for link in links_of(row)
    }
    assert {
        (each.left_id, each.right_id): each.reason for each in doubts
    } == directory.layer.doubts | own.doubts


def ingest_at_random(location, seed):
    chance = random.Random(seed)
    for _ in range(40):
        records = dict(some_record(chance) for _ in range(chance.choice([1, 1, 3])))
        ingest(
            location, "vendor", USER, [SourcedRecord(record, key, "file") for key, record in records.items()]
        )
        assert_as_if_made_afresh(location)


@pytest.mark.parametrize("seed", range(2))
def test_any_run_of_ingests_leaves_the_graph_as_if_made_afresh(graph, seed):
    ingest_at_random(graph.location, seed)


def test_also_on_postgres(postgres_url):
    ingest_at_random(postgres_url, seed=3)


def test_one_more_email_from_a_known_person_reads_only_its_thread(graph, monkeypatch):
    def email(*thread):
        sender = Participant("Alfa Sample", "alfa@anvils.example")
        record = EmailRecord(datetime(2026, 1, 1, tzinfo=UTC), (sender,), thread)
        return SourcedRecord(record, email_key(thread[0]), "file")

    ingest(graph.location, "vendor", USER, [email("a"), email("b"), email("c", "a")])
    read, records = [], GraphWriter.records
    monkeypatch.setattr(GraphWriter, "records", lambda *args: read.append(records(*args)) or read[-1])
    ingest(graph.location, "vendor", USER, [email("d", "c")])
    assert [sorted(each.record.thread[0] for each in found) for found in read] == [["a", "c", "d"]]
