"""Live equals snapshot, and no argument reaches another scope: on SQLite and on PostgreSQL."""

import json
import re
from datetime import timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial.authoring.snapshots.capture import capture
from seatrial.crm.ingest import ingest
from seatrial.crm.readers.exports import read_exports
from seatrial.data import QueryError, ScopeError
from seatrial.demos.revenue.company import MOMENT, USER, write_exports
from seatrial.graph import LiveSellerData, SellerData, SnapshotSellerData
from seatrial.world.data.snapshot import read_snapshot, write_snapshot
from seatrial.world.tables import Tables
from tests.postgres import new_database

ODD_NAMES = ["élan", "Zeta", "_under", "100%", "O'Neil & Søn", "北京 数据", "a b", "a-b", "ab", "İz", "x\\y"]
AWKWARD = ["%", "_", "' OR 1=1 --", "\\", "*", "\0", "\ud800", "", " ", "rival", "vendor", "elan", "北"]


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def world(request, tmp_path_factory):
    """One seller, a colleague and a rival. The same people write to all three, each time with a mark."""
    folder = tmp_path_factory.mktemp("world")
    graph = str(folder / "graph.db")
    if request.param == "postgres":
        graph = new_database(request.getfixturevalue("postgres_server"))
    scopes = [("vendor", USER), ("vendor", "colleague@vendor.example"), ("rival", USER)]
    for number, (org, user) in enumerate(scopes):
        exports = folder / str(number)
        write_exports(exports, accounts=3, seed=number)
        odd = "\n".join(json.dumps({"name": name}) for name in ODD_NAMES)
        (exports / "companies.jsonl").write_text(odd)
        for file in exports.rglob("*.*"):
            private = file.suffix in (".mbox", ".ics", ".vtt")
            if number and (private or org == "rival"):
                marked = re.sub(r"\b(Example|Sample|We talked)\b", r"\1 Foreign", file.read_text())
                file.write_text(marked.replace("placeholder@", "foreign@"))
        ingest(graph, org, user, read_exports([exports]))
    moment = MOMENT - timedelta(days=12)  # some mail and calls are still to come
    live, *others = (LiveSellerData(graph, org=org, user=user, now=moment) for org, user in scopes)
    write_snapshot(folder / "snapshot.json", capture(live))
    snapshot = read_snapshot(folder / "snapshot.json")
    frozen = SnapshotSellerData(Tables.of(snapshot.tables), now=snapshot.moment, **snapshot.scope)
    own, foreign = json.dumps(snapshot.tables), json.dumps([other.aggregate() for other in others])
    ids = [set(re.findall(r'"(\w\w_[0-9a-f]{14})"', text)) for text in (own, foreign)]
    words = sorted(set(re.findall(r"[A-Za-z]{3,}\b", own)) | {"Foreign"})
    return SimpleNamespace(
        live=live,
        frozen=frozen,
        own=own,
        foreign=foreign,
        ids=sorted(ids[0]),
        foreign_ids=sorted(ids[1] - ids[0]),
        words=words,
    )


def arguments(name, ids, words):
    prefixes = {"company_id": "co", "contact_id": "ct", "thread_id": "th", "transcript_id": "tr"}
    odd = st.sampled_from(AWKWARD + ODD_NAMES) | st.text(max_size=4)
    values = {
        "limit": st.integers(1, 101),
        "days": st.integers(1, 60),
        "words": st.lists(st.sampled_from(words) | odd, max_size=2).map(" ".join),
    }
    for parameter, prefix in prefixes.items():
        fitting = st.sampled_from([each for each in ids if each.startswith(prefix)])
        values[parameter] = st.one_of(fitting, fitting.map(str), st.sampled_from(ids + AWKWARD))
    schema = SellerData.queries[name].schema
    required = {each: values[each] for each in schema["required"]}
    optional = {each: values[each] for each in schema["properties"] if each not in required}
    return st.fixed_dictionaries(required, optional=optional)


def answer(data, name, args):
    try:
        return getattr(data, name)(**args)
    except QueryError as error:
        return error.args


@pytest.mark.parametrize("name", SellerData.queries)
def test_live_and_snapshot_answer_alike(world, name):
    answers = []

    @given(arguments(name, world.ids, world.words))
    def check(args):
        answers.append(answer(world.live, name, args))
        assert answer(world.frozen, name, args) == answers[-1]

    check()
    assert any(each and not isinstance(each, tuple) for each in answers), "no call found any data"


@pytest.mark.parametrize("name", SellerData.queries)
def test_no_argument_reaches_another_scope(world, name):
    @settings(max_examples=30)
    @given(arguments(name, world.foreign_ids, ["Foreign"]), st.sampled_from(["org", "user"]))
    def check(args, scope_name):
        for data in (world.live, world.frozen):
            result = answer(data, name, args)
            if not isinstance(result, tuple):
                assert "foreign" not in repr(result).lower()
                assert not set(re.findall(r"\w+", repr(result))) & set(world.foreign_ids)
            with pytest.raises(ScopeError):
                data.call(name, args | {scope_name: "rival"})

    check()


def test_the_snapshot_holds_nothing_of_other_scopes(world):
    assert "Sample Foreign" in world.foreign
    assert "foreign" not in world.own.lower()


def test_both_sides_order_names_by_code_point(world):
    names = [each.name for each in world.live.find_companies(limit=100)]
    assert names == [each.name for each in world.frozen.find_companies(limit=100)]
    assert names.index("100%") < names.index("_under") < names.index("élan") < names.index("Zeta")
