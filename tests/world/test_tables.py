import copy

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import InputError
from seatrial.core.tool_error import ToolError
from seatrial.core.world import TableSource, WorldSource
from seatrial.world.loading import WorldLoader, read_table
from seatrial.world.tables import Tables, share

KEYS = st.sampled_from("abcdef")
VALUES = st.fixed_dictionaries({"n": st.integers(0, 2), "tags": st.lists(st.sampled_from("xy"), max_size=2)})
WRITES = st.lists(st.tuples(KEYS, st.none() | VALUES), max_size=12)


@given(st.dictionaries(KEYS, VALUES), WRITES)
def test_a_view_behaves_like_a_full_copy_and_shares_no_write(start, writes):
    start = {key: {"id": key, **values} for key, values in start.items()}
    shared = share({"t": start.values()}, {})
    tables, model = Tables(shared), dict(start)
    table = tables["t"]
    for key, values in writes:
        if values:
            model[key] = table.update(key, values) if key in table else table.insert({"id": key, **values})
        elif key in table:
            table.delete(key)
            model[key] = None
    rows = list(table)
    assert {row["id"]: row for row in rows} == {key: row for key, row in model.items() if row}
    assert len(table) == len(rows)
    assert table.where(n=1) == [row for row in rows if row["n"] == 1]
    assert table.where(n=1, tags=["x"]) == [row for row in rows if row["n"] == 1 and row["tags"] == ["x"]]
    assert table.containing("tags", "x") == [row for row in rows if "x" in row["tags"]]
    changes = {change.row: (change.before, change.after) for change in tables.changes()}
    assert changes == {key: (start.get(key), row) for key, row in model.items() if row != start.get(key)}
    assert list(Tables(shared)["t"]) == list(start.values())


@pytest.mark.parametrize(
    "spoil",
    [
        lambda row: row.update(n=2),
        lambda row: row.__setitem__("n", 2),
        lambda row: row["items"].append(1),
        lambda row: row["items"][0].pop("sku"),
    ],
)
def test_a_change_in_place_is_a_private_write_except_in_a_query(spoil):
    start = {"id": 1, "items": [{"sku": "a"}]}
    shared, wanted = share({"t": [start]}, {}), copy.deepcopy(start)
    spoil(wanted)
    for reach in (
        lambda t: t[1],
        lambda t: next(iter(t)),
        lambda t: t.where(id=1)[0],
        lambda t: t.items()[0][1],
    ):
        tables = Tables(shared)
        with tables.during_call(writable=False), pytest.raises(TypeError, match="read-only"):
            spoil(reach(tables["t"]))
        with tables.during_call():
            spoil(copy.deepcopy(row := reach(tables["t"])))
            assert row == start
            spoil(row)
            assert tables["t"][1] == wanted
        with pytest.raises(TypeError, match="earlier call"):
            row["kept"] = "in the tool's module"
        assert [(each.before, each.after) for each in tables.changes()] == [(start, wanted)]


@given(st.dictionaries(KEYS, VALUES), st.lists(st.tuples(KEYS, st.integers(0, 4), VALUES), max_size=12))
def test_a_keyed_table_behaves_like_a_dict_of_dicts(start, steps):
    shared = share({"t": start}, {})
    tables, model = Tables(shared), copy.deepcopy(start)
    for key, kind, values in steps:
        with tables.during_call():
            for table in (tables["t"], model):
                if kind == 0:
                    table[key] = row = copy.deepcopy(values)
                    row["n"] += 1
                elif kind == 1:
                    table.pop(key, None)
                elif kind == 2 and key in table:
                    table[key]["tags"] += values["tags"]
                elif kind == 3:
                    for row in table.values():
                        row["n"] = values["n"]
            assert dict(tables["t"].items()) == model
            assert len(tables["t"].where(n=1)) == sum(row["n"] == 1 for row in model.values())
            assert len(tables["t"].containing("tags", "x")) == sum(
                "x" in row["tags"] for row in model.values()
            )
    changed = {key for key in start | model if start.get(key) != model.get(key)}
    assert {each.row: each.after for each in tables.changes()} == {key: model.get(key) for key in changed}
    assert dict(Tables(shared)["t"]) == start


def test_a_write_in_place_that_cannot_be_kept_is_reported_and_undone():
    tables = Tables.of({"t": [{"id": 1}], "large": [{"id": n} for n in range(10_001)]})
    for field, value, error in (("id", 2, ToolError), ("n", object(), TypeError)):
        with pytest.raises(error), tables.during_call():
            tables["t"][1][field] = value
    with pytest.raises(TypeError, match=r"table\.values\(\)"):
        next(iter(tables["large"]))["n"] = 1
    assert tables.changes() == ()
    tables["large"].values()[0]["n"] = 1
    assert len(tables.changes()) == 1


@pytest.mark.parametrize(
    ("keys", "made"), [([], [1, 2]), ([7, 3], [8, 9]), (["009"], ["010", "011"]), (["A1"], ["t-1", "t-2"])]
)
def test_new_rows_get_the_next_keys(keys, made):
    table = Tables.of({"t": [{"id": key} for key in keys]})["t"]
    assert [table.insert({})["id"] for _ in made] == made


def test_writes_that_a_database_would_refuse_are_errors_for_the_agent():
    table = Tables.of({"t": [{"id": 1}]})["t"]
    for write in (
        lambda: table.insert({"id": "1"}),
        lambda: table.delete(2),
        lambda: table.update(1, {"id": 2}),
    ):
        with pytest.raises(ToolError):
            write()


@pytest.mark.parametrize(
    ("rows", "message"),
    [([{"order_id": 1}], "Did you mean 'order_id'"), ([{"id": 1}, {"id": "1"}], "repeats")],
)
def test_rows_need_distinct_keys(rows, message):
    with pytest.raises(InputError, match=message):
        Tables.of({"t": rows})


@pytest.mark.parametrize(
    "text",
    [
        "id,zip,total,paid,note\n1,01067,19.5,true,\n2,10115,3,false,late\n",
        "\ufeffOrders\r\n\r\nID;zip;total;paid;note\r\n1;01067;19,5;TRUE;\r\n2;10115;3;FALSE;late\r\n",
    ],
)
def test_a_csv_column_is_typed_as_a_whole(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read_table(tmp_path / "t.csv", "id") == [
        {"id": 1, "zip": "01067", "total": 19.5, "paid": True, "note": None},
        {"id": 2, "zip": "10115", "total": 3, "paid": False, "note": "late"},
    ]


@pytest.mark.parametrize(
    ("cell", "value"),
    [("1,250.75", 1250.75), ("1.250,75", 1250.75), ("724 857 262", "724 857 262"), ("1,2", "1,2")],
)
def test_grouped_numbers_are_numbers_and_their_look_alikes_are_not(tmp_path, cell, value):
    (tmp_path / "t.csv").write_text(f'id,total\n1,"{cell}"\n')
    assert read_table(tmp_path / "t.csv", "id") == [{"id": 1, "total": value}]


def test_a_number_that_could_be_two_is_refused_with_its_line(tmp_path):
    (tmp_path / "t.csv").write_text("id;total\n1;7,5\n2;1.250\n")
    with pytest.raises(InputError, match=r"t\.csv:3: .*could be 1250 or"):
        read_table(tmp_path / "t.csv", "id")


def test_a_markdown_fence_is_no_row(tmp_path):
    (tmp_path / "t.csv").write_text("```csv\nid,amount\n1,40\n```\n")
    assert read_table(tmp_path / "t.csv", "id") == [{"id": 1, "amount": 40}]


@pytest.mark.parametrize(
    "row", ["Total,,55", ',TOTAL:,"$1,055.00"', "Grand Totals (2 records),,EUR 55", "Sum"]
)
def test_a_totals_row_is_refused_but_a_company_called_total_is_not(tmp_path, row):
    table = "id,name,amount\n1,Total,40\nTotal,Energy,15\n"
    (tmp_path / "t.csv").write_text(table)
    assert len(read_table(tmp_path / "t.csv", "id")) == 2
    (tmp_path / "t.csv").write_text(table + row)
    with pytest.raises(InputError, match=r"t.csv:4: .* looks like a sum"):
        read_table(tmp_path / "t.csv", "id")


def test_an_export_that_left_an_empty_file_is_no_empty_table(tmp_path):
    (tmp_path / "t.csv").write_text("id,amount\n")
    assert read_table(tmp_path / "t.csv", "id") == []
    (tmp_path / "t.csv").write_text("\n")
    with pytest.raises(InputError, match="is empty"):
        read_table(tmp_path / "t.csv", "id")


def test_one_sheet_of_several_can_be_named_for_a_world_and_for_the_graph(project):
    book = openpyxl.Workbook()
    for title, count in (("Old", 1), ("New", 2)):
        sheet = book.create_sheet(title)
        for row in [["id", "name"], [1, "Example Anvils"], [2, "Sample Ropes"]][: count + 1]:
            sheet.append(row)
    book.save(project.folder / "accounts.xlsx")
    tables = {name: TableSource("accounts.xlsx", sheet=name) for name in ("Old", "New")}
    loaded = WorldLoader(project.folder, WorldSource(tables=tables)).load(None).tables
    assert [len(table.rows) for table in loaded.values()] == [1, 2]
    assert project.json("graph", "ingest", "accounts.xlsx", "--org", "o", "--sheet", "New")["added"] == 2
