import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.authoring.snapshots.capture import capture, capture_to_file
from seatrial.authoring.snapshots.diff import Difference, diff_snapshots
from seatrial.authoring.snapshots.pseudonyms import pseudonymise
from seatrial.authoring.snapshots.verify import verify
from seatrial.core.errors import InputError, PlatformError
from seatrial.data import FromSnapshot, query
from seatrial.world.data.backend import open_backend
from seatrial.world.data.snapshot import Snapshot, read_snapshot, write_snapshot
from seatrial.world.tables import Tables
from tests.data import shop as module
from tests.data.shop import MOMENT, LiveShop, Order, SnapshotShop


def test_the_digest_ignores_layout_but_not_content(snapshot_file):
    original, data = read_snapshot(snapshot_file), json.loads(snapshot_file.read_text())
    snapshot_file.write_text(json.dumps(data, indent=4, sort_keys=True), encoding="utf-8-sig", newline="\r\n")
    assert read_snapshot(snapshot_file) == original
    for change in ({"tables": {"orders": data["tables"]["orders"][:1]}}, {"scope": {"shop": 2}}):
        snapshot_file.write_text(json.dumps(data | change))
        with pytest.raises(InputError, match="changed after capture"):
            read_snapshot(snapshot_file)


@pytest.mark.parametrize("cut", [0, 1, -10])
def test_a_cut_file_is_refused(snapshot_file, cut):
    snapshot_file.write_bytes(snapshot_file.read_bytes()[:cut])
    with pytest.raises(InputError, match=r"shop.json: This is not a whole snapshot"):
        read_snapshot(snapshot_file)


def edited(name, returns, parameter=int, version=2):
    """The shop's snapshot side after a later edit of its interface."""

    def declaration(self, days=30):
        """Reworded."""

    declaration.__name__, declaration.__annotations__ = name, {"days": parameter, "return": returns}
    interface = type("Shop", (module.Shop,), {name: query(declaration)}, version=version)
    others = {each: vars(SnapshotShop)[each] for each in module.Shop.queries}
    return type("Later", (interface, FromSnapshot), others | {name: lambda self, days: []})


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (edited("recent_orders", list[str]), "The result of the query recent_orders changed"),
        (edited("recent_orders", list[Order], str), "The parameters of the query recent_orders changed"),
        (edited("recent_orders", list[Order], version=3), "version 2 of Shop, not 3"),
        (LiveShop, "cannot answer from a snapshot"),
    ],
)
def test_a_snapshot_that_no_longer_fits_is_refused(snapshot_file, later, message):
    with pytest.raises(InputError, match=message):
        open_backend(snapshot_file, later)


def test_new_wording_defaults_and_bounds_still_fit(snapshot_file):
    assert (
        open_backend(snapshot_file, edited("recent_orders", list[Order])).schemas[0].description
        == "Reworded."
    )


def test_a_crash_in_a_snapshot_query_is_not_the_agents_fault(snapshot_file):
    with pytest.raises(PlatformError, match=r"SnapshotShop.recent_orders raised LookupError"):
        open_backend(snapshot_file, SnapshotShop).call(Tables.of({}), "recent_orders", {})


def test_a_failed_capture_keeps_the_old_file_and_leaves_no_other(snapshot_file, monkeypatch):
    def rows():
        yield {"id": 1}
        raise ConnectionError("gone")

    def full(_):
        raise OSError(28, "No space left on device")

    def attempt():
        capture_to_file("tests.data.shop:LiveShop", snapshot_file, scope={"shop": "2"}, settings={})

    before = snapshot_file.read_bytes()
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match="No space left"):
        attempt()
    monkeypatch.setattr(LiveShop, "aggregate", lambda self: {"orders": rows()})
    with pytest.raises(PlatformError, match="ConnectionError: gone"):
        attempt()
    assert [each.read_bytes() for each in snapshot_file.parent.iterdir()] == [before]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no data for the scope"),
        ([{"n": 1}], "no text or whole number in 'id'"),
        ([{"id": ""}], "no text or whole number in 'id'"),
        ([{"id": 1}] * 2, "repeats the id"),
        ([{"id": 1}, {"id": "1"}], "repeats the id"),
    ],
)
def test_a_capture_that_no_trial_could_use_is_refused(monkeypatch, rows, message):
    monkeypatch.setattr(LiveShop, "aggregate", lambda self: {"orders": rows})
    with pytest.raises(InputError, match=message):
        capture(LiveShop(shop=1))


def test_verify_shows_nothing_of_a_query_that_finds_no_data(tmp_path):
    live = LiveShop(shop=2, now=MOMENT.replace(year=2030))
    write_snapshot(tmp_path / "old.json", capture(live))
    checks = verify(live, open_backend(tmp_path / "old.json", SnapshotShop))
    assert [(each.query, each.with_data > 0) for each in checks] == [
        ("recent_orders", False),
        ("buyer_of", True),
    ]


def test_the_commands(shop):
    capturing = ("snapshot", "capture", "shop.py:LiveShop", "--at", "2024-05-10T12:00", "--out", "new.json")
    assert "needs exactly this scope: shop" in shop.seatrial(*capturing, exit_code=2).stderr
    assert shop.json(*capturing, "--scope", "shop=1", exit_code=0)["rows"] == {"orders": 2}
    assert "are the same" in shop.seatrial("snapshot", "diff", "shop.json", "new.json", exit_code=0).stdout

    verifying = ("snapshot", "verify", "new.json", "--live", "shop.py:LiveShop", "--interface")
    assert "agree on all" in shop.seatrial(*verifying, "shop.py:SnapshotShop", exit_code=0).stdout
    drifted = shop.json(*verifying, "shop.py:DriftedShop", exit_code=1)
    assert [each["query"] for each in drifted if each["disagreements"]] == ["recent_orders"]


def holding(*rows):
    return Snapshot(moment=MOMENT, tables={"rows": [{"id": n} | row for n, row in enumerate(rows)]})


def test_diff_names_rows_and_fields():
    before = holding({"paid": 1, "gone": None}, {}, {})
    after = msgspec.structs.replace(
        before, version=2, tables={"rows": [{"id": 2}, {"id": 0, "paid": True}, {"id": 9}]}
    )
    diff = diff_snapshots(before, after)
    rows = diff.tables["rows"]
    assert (diff.header, rows.added, rows.removed, rows.reordered) == (
        {"version": Difference(1, 2)},
        [9],
        [1],
        True,
    )
    assert list(rows.changed["0"]) == ["paid", "gone"]


def test_pseudonyms_reach_into_text_and_keep_names_related(snapshot_file):
    first, second = pseudonymise(read_snapshot(snapshot_file), ["orders.buyer"], b"key").tables["orders"]
    given_name, family = first["buyer"].split()
    assert first["note"] == f"Call {given_name}. Ask {given_name.lower()}@a.example"
    assert second["note"] == f"{family.upper()}, {given_name} wants a sample"
    assert given_name != "Alfa"


def test_pseudonyms_cover_addresses_phones_nested_fields_and_the_scope():
    person = {"mail": ["Alfa@anvils.test"], "phone": "+1 555-0100", "name": "王小明", "nick": "Zoë"}
    text = "alfa@ANVILS.test, +1 (555) 0100, 请找王小明谈, Zoe\u0308"
    snapshot = msgspec.structs.replace(
        holding({"who": person}, {"text": text}), scope={"user": "alfa@anvils.test"}
    )
    hidden = pseudonymise(snapshot, [f"rows.who.{field}" for field in person], b"key")
    written = msgspec.json.encode([hidden.scope, hidden.tables]).decode().lower()
    assert not [each for each in ("alfa", "anvils", "555", "0100", "王", "zoe", "zoë") if each in written]
    assert hidden.scope["user"] == hidden.tables["rows"][0]["who"]["mail"][0].lower()
    assert hidden.scope["user"].endswith(".example")


@given(st.lists(st.from_regex(r"[A-Z][a-z]{2,8} [A-Z][a-z]{2,8}", fullmatch=True), min_size=1, unique=True))
def test_pseudonyms_are_one_to_one_and_depend_only_on_the_key(names):
    def hide(chosen, key):
        snapshot = holding(*({"name": name, "text": f"I met {name}."} for name in chosen))
        return pseudonymise(snapshot, ["rows.name"], key).tables["rows"]

    rows = hide(names, b"key")
    assert len({row["name"] for row in rows} - set(names)) == len(names)
    assert all(row["text"] == f"I met {row['name']}." for row in rows)
    assert hide(names[-1:], b"key")[0]["name"] == rows[-1]["name"] != hide(names[-1:], b"other")[0]["name"]


def test_pseudonyms_cover_a_name_that_is_a_key_but_leave_the_names_of_fields():
    rows = {"name": "Alfa Page"}, {"call": {"minutes": {"Alfa": 3}, "page": 1}}
    first, second = pseudonymise(holding(*rows), ["rows.name"], b"key").tables["rows"]
    assert second["call"] == {"minutes": {first["name"].split()[0]: 3}, "page": 1}


def test_a_misspelt_field_is_refused_rather_than_left_in_the_clear(snapshot_file):
    with pytest.raises(InputError, match=r"Did you mean 'orders.buyer'"):
        pseudonymise(read_snapshot(snapshot_file), ["orders.buyers"], b"key")


def test_pseudonyms_cover_a_phone_in_any_grouping_and_a_name_without_its_space():
    person = {"name": "Alfa Sample", "phone": "+49 30 5550123"}
    text = "00493055501 23|030/555 01 23|2026 0305550123|@AlfaSample|2026-02-23 10 4155550177"
    hidden = pseudonymise(holding(person, {"text": text}), ["rows.name", "rows.phone"], b"key")
    first, second = hidden.tables["rows"]
    alias = first["phone"].replace(" ", "")[1:]
    *phones, handle, other = second["text"].replace(" ", "").replace("/", "").split("|")
    assert len(alias) == 11 and "5550123" not in alias
    assert phones == [f"00{alias}", f"0{alias[2:]}", f"20260{alias[2:]}"]
    assert "alfa" not in handle.lower() and other == "2026-02-23104155550177"


def test_a_capture_replaces_no_other_file_and_drops_no_pseudonym(tmp_path):
    out = tmp_path / "orders.json"

    def capture_with(*pseudonyms):
        capture_to_file(
            "tests.data.shop:LiveShop", out, scope={"shop": "1"}, settings={}, pseudonyms=pseudonyms
        )

    out.write_text('[{"id": 1}]')
    with pytest.raises(InputError, match="not a snapshot"):
        capture_with()
    assert out.read_text() == '[{"id": 1}]'
    out.unlink()
    capture_with()
    out.write_bytes(out.read_bytes()[:-10])
    capture_with("orders.buyer")
    with pytest.raises(InputError, match=r"Add --pseudonym orders\.buyer"):
        capture_with("orders.note")
    assert "Alfa" not in out.read_text()
