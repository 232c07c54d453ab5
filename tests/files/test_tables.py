import csv
import io
import zipfile
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.base import Json
from seatrial.core.errors import InputError
from seatrial.files import text as limits
from seatrial.files.scalars import Cell, DecimalCommaCell, to_number
from seatrial.files.tables import read_rows
from seatrial.files.validate import validator

KNOWN = ("id", "input", "cost_usd")
CLEAN = [
    {"id": "007", "input": "Grüße, 世界", "cost_usd": 0.5},
    {"id": "b", "input": "two\nlines", "cost_usd": 1200.25},
]
COMMAS = 'id,input,cost_usd\n007,"Grüße, 世界",0.5\nb,"two\nlines",1200.25\n'
SEMICOLONS = 'id;input;cost_usd\n007;Grüße, 世界;0,5\nb;"two\nlines";1.200,25\n'


def read(folder, content, name="t.csv", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_rows(folder / name, **{"known": KNOWN} | options))


def values(rows):
    return [row.values | {"cost_usd": to_number(row.values["cost_usd"])} for row in rows]


@pytest.mark.parametrize("known", [KNOWN, ()])
@pytest.mark.parametrize(
    "content",
    [
        COMMAS,
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t").encode("utf-16"),
        COMMAS.encode("utf-8-sig"),
        COMMAS.replace("\n", "\r\n"),
        COMMAS.replace("\n", "\r"),
        "sep=;\n" + SEMICOLONS,
        "Cases, as of May;;\n;;\n" + SEMICOLONS + ";;\n\n",
        "Exported,2024-05-01\n\n" + COMMAS,
        COMMAS.replace("0.5\n", "0.5,,\n\nid,input,cost_usd\n"),
        COMMAS.replace("007,", " 007, "),
    ],
)
def test_everyday_forms_of_a_table_read_alike(tmp_path, content, known):
    assert values(read(tmp_path, content, known=known)) == CLEAN


ROWS = st.lists(
    st.tuples(st.text("az", min_size=1), st.sampled_from(["", "hi"]), st.sampled_from(["1", "2"])),
    min_size=1,
    max_size=40,
)


@given(
    ROWS,
    st.sampled_from(["", "Cases,,\n", "Owner:,Ann\n", "Exported,today\n\n"]),
    st.sampled_from(["\n", "\n\n"]),
)
def test_a_sorted_table_loses_no_row(tmp_path_factory, rows, title, newline):
    ordered = sorted([KNOWN, *rows])
    content = title + newline.join(map(",".join, ordered))
    try:
        found = read(tmp_path_factory.mktemp("sorted"), content)
    except InputError as error:
        assert ordered[0] != KNOWN or newline != "\n"
        assert "Move the header to the top" in str(error)
    else:
        assert len(found) == len(rows)


@pytest.mark.parametrize(
    "rows", [[["a"], ["input"], ["z"]], [["a", "hi"], list(KNOWN)], [["a", "b"]] * 40 + [list(KNOWN)]]
)
@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx"])
def test_data_above_the_header_is_refused_in_each_format(tmp_path, name, rows):
    content = workbook(a=rows) if name == "t.xlsx" else "\n".join(map("\t".join, rows))
    with pytest.raises(InputError, match=rf"{name}:1: This row looks like data"):
        read(tmp_path, content, name)


def test_headers_match_in_any_spelling_and_can_be_mapped(tmp_path):
    content = COMMAS.replace("id,input,cost_usd", " ID ,Question,Cost (USD)")
    assert values(read(tmp_path, content, columns={"input": "question"})) == CLEAN
    assert read(tmp_path, '\n{"q": 1, "id": 2}', "t.jsonl", columns={"input": "q"}) == [
        (2, {"input": 1, "id": 2})
    ]


def test_rows_know_the_line_on_which_they_start(tmp_path):
    assert [row.line for row in read(tmp_path, "Title\n\n" + COMMAS + "c,d,1")] == [4, 5, 7]
    assert [row.line for row in read(tmp_path, '[\n{"a": 1},\n\n{"a": 2}]', "t.json")] == [2, 4]


@pytest.mark.parametrize(
    ("name", "content", "line", "complaint"),
    [
        ("t.csv", 'id,input\na,["x","y"]\n', 2, "double each quote"),
        ("t.csv", 'id,input\na,b\nc,"open\nd,e\n', 3, "do not pair up"),
        ("t.csv", "id,input\na,b\nid,input,cost_usd\nc,d,1\n", 3, "second header"),
        ("t.csv", "id,input\na,b\ninput,id\nd,c\n", 3, "second header"),
        ("t.jsonl", b'{"a": 1}\n' * 5000 + '{"a": "ü"}'.encode("cp1252"), 5001, "UTF-8"),
        ("t.csv", "id,input,Input\n", 1, "Two columns"),
        ("t.csv", "id,input\na,Grüße\n".encode("cp1252"), 2, "UTF-8"),
        ("t.jsonl", '{"a": 1}\n{"a": 1,}\n', 2, "not valid JSON"),
        ("t.jsonl", '{"a": 1, "a": 2}\n', 1, "twice"),
        ("t.jsonl", '{"a": "\\ud83d"}\n', 1, "half of a character"),
        ("t.jsonl", "[" * 100_000, 1, "nested"),
        ("t.json", '[{"a": 1,\n"a": 2}]', 2, "twice"),
        ("t.yaml", "[" * 100_000, 1, "nest"),
        ("t.yaml", "[" * 200 + "]" * 200, 1, "nested"),
        ("t.yaml", "- a: 1\n---\n- a: 2", 2, "second document"),
        ("t.yaml", "- &a [*a]", 1, "No complete &a"),
        ("t.yaml", "- a: !include x", 1, "!include"),
        ("t.yaml", "- a: {{ name }}", 1, "in quotes"),
        (
            "t.yaml",
            "- &a0 [x]\n" + "".join(f"- &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(20)),
            8,
            "Aliases",
        ),
        ("t.xlsx", "id,input", None, "not a readable workbook"),
        ("t.pdf", "", None, "Save it as"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, name, content, line, complaint):
    with pytest.raises(InputError, match=complaint) as caught:
        read(tmp_path, content, name)
    assert caught.value.problems[0].line == line


def test_files_over_the_limit_are_refused_also_when_packed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10_000)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 20_000)
    for name, content in (("t.csv", "a" * 20_000), ("t.jsonl", "{}\n" * 5000), ("t.xlsx", packed.getvalue())):
        with pytest.raises(InputError, match="Split it"):
            read(tmp_path, content, name)


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def test_a_workbook_gives_the_sheet_that_holds_the_table(tmp_path):
    rows = [["Title"], [], ["ID", "Input", "Cost USD"], [7, datetime(2024, 1, 31), 0.1 + 0.2]]
    expected = [(4, {"id": "7", "input": "2024-01-31", "cost_usd": "0.3"})]
    assert read(tmp_path, workbook(about=[["Read me"]], cases=rows), "t.xlsx") == expected
    assert read(tmp_path, workbook(a=rows[:3], b=rows), "t.xlsx", sheet="b") == expected
    with pytest.raises(InputError, match="Several sheets hold rows: a, b"):
        read(tmp_path, workbook(a=rows, b=rows), "t.xlsx")


@pytest.mark.parametrize("name", ["t.xlsx", "t.csv"])
@pytest.mark.parametrize("as_number", [to_number, validator(Json)])
def test_a_point_beside_decimal_commas_in_any_column_could_part_thousands(tmp_path, name, as_number):
    rows = [["id", "cost_usd", "latency"], ["1.001", "0,5", "1.200"]]
    [row] = read(tmp_path, workbook(a=rows) if name == "t.xlsx" else "\n".join(map(";".join, rows)), name)
    assert (row.values["id"], to_number(row.values["cost_usd"])) == ("1.001", 0.5)
    with pytest.raises(ValueError, match="could be 1200 or"):
        as_number(row.values["latency"])


def test_a_workbooks_real_number_is_never_in_doubt(tmp_path):
    [row] = read(tmp_path, workbook(a=[["input", "cost_usd"], ["0,5", 1.234]]), "t.xlsx")
    assert to_number(row.values["cost_usd"]) == 1.234


@pytest.mark.parametrize(
    ("cell", "complaint"), [("#N/A", "B2 holds the error #N/A"), ("=A2", "B2 holds a formula")]
)
def test_a_cell_with_no_value_to_read_is_not_taken_for_empty(tmp_path, cell, complaint):
    with pytest.raises(InputError, match=complaint):
        read(tmp_path, workbook(a=[["id", "input"], ["a", cell]]), "t.xlsx")


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        (Cell("1.234"), 1.234),
        (Cell("0,125"), 0.125),
        (Cell("1,234,567"), 1234567),
        (Cell("1 234,5"), 1234.5),
        (Cell("80%"), 0.8),
        (Cell("$0.50"), 0.5),
        (DecimalCommaCell("1,234"), 1.234),
    ],
)
def test_numbers_as_people_write_them(cell, number):
    assert to_number(cell) == number


@pytest.mark.parametrize("cell", [Cell("1,234"), DecimalCommaCell("1.234"), Cell("nan"), Cell("1,2,3")])
def test_a_number_that_could_be_two_or_none_is_refused(cell):
    with pytest.raises(ValueError, match=r"could be|Expected a number"):
        to_number(cell)


@given(
    st.lists(st.tuples(*[st.text('ab,;|\t"\n é', min_size=1).map(lambda text: f"x{text}x")] * 3), max_size=5),
    st.sampled_from(",;\t|"),
)
def test_any_table_reads_back_as_written(tmp_path_factory, rows, separator):
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows([KNOWN, *rows])
    found = read(tmp_path_factory.getbasetemp(), content.getvalue())
    assert [tuple(row.values.values()) for row in found] == rows
