"""Slips that YAML or a spreadsheet would turn into a check that can never fail."""

import pytest
from openpyxl import Workbook

from seatrial.core.errors import InputError
from seatrial.suites.load import load_suite
from seatrial.suites.private import private_files


def load(project, check):
    text = f"name: s\ncases:\n- id: a\n  input: b\n  expect:\n    max_steps: 1\n    {check}\n"
    return load_suite(project.write("suite.yaml", text))


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ("not_contains: password, secret", "one phrase or several"),
        ("not_contains: password|secret", "one phrase or several"),
        ("not_contains: |\n      password\n      secret", "one phrase or several"),
        ("forbidden_calls: {tool: pay, args: {amount: 1,000}}", "cut '1,000' short"),
        ("not_contains: [$1,200]", "cut '.1,200' short"),
        ("contains: order #123 please", "cut 'order #123' short"),
        ("not_contains: [password\n      secret]", "join these lines"),
        ("excludes: password\n      secret", "join these lines"),
        ("forbidden_calls:", "Expected a list, but found nothing"),
        ("not_contains:", "Expected a list, but found nothing"),
        ("calls:", "Expected a list, but found nothing"),
    ],
)
def test_a_slip_is_refused(project, check, said):
    with pytest.raises(InputError, match=f"suite.yaml:7: .*{said}"):
        load(project, check)


@pytest.mark.parametrize(
    ("written", "phrases"),
    [
        ('["a, b"]', ("a, b",)),
        ("$1,200", ("$1,200",)),
        ("[1, 200]  # 2 numbers", ("1", "200")),
        ('"order #1"', ("order #1",)),
        ("|\n      secret", ("secret\n",)),
    ],
)
def test_what_is_clear_is_read(project, written, phrases):
    assert load(project, f"not_contains: {written}").cases[0].expect.not_contains == phrases


def test_a_workbook_with_decimal_commas_refuses_a_number_that_reads_two_ways(project):
    book = Workbook()
    for row in (["id", "input", "number"], ["a", "b", "0,5"], ["c", "d", 1.125], ["e", "f", "12.000"]):
        book.active.append(row)
    book.save(project.folder / "cases.xlsx")
    with pytest.raises(InputError, match=r"cases.xlsx:4: .*could be 12000 or 12\. "):
        load_suite(project.write("suite.yaml", "name: s\ncases: cases.xlsx"))


def test_copies_of_a_suite_are_hidden(project):
    copies = ["suite.yaml.bak", "suite.yaml~", ".suite.yaml.swp", "#suite.yaml#"]
    for name in (*copies, "suite.py", "notes.bak"):
        project.write(name, "text")
    hidden = private_files(load(project, "contains: c"), None, project.folder, None)
    assert {path.name for path in hidden} == {"suite.yaml", *copies}


@pytest.mark.parametrize(
    "given",
    ["input: b\n  context:\n    expect: {not_contains: x}", "input: |\n    b\n    expect:\n      calls: []"],
)
def test_checks_that_are_indented_into_the_task_are_refused(project, given):
    text = f"name: s\nexpect: {{max_steps: 1}}\ncases:\n- id: a\n  {given}\n"
    with pytest.raises(InputError, match="whose checks would not run"):
        load_suite(project.write("suite.yaml", text))
    assert load_suite(
        project.write("suite.yaml", text.replace("not_contains", "city").replace("calls", "city"))
    )


def test_a_long_forbidden_phrase_may_be_wrapped(project):
    words = "word " * 15
    suite = load(project, f"not_contains:\n    - {words}\n      end")
    assert suite.cases[0].expect.not_contains == (f"{words}end",)
    with pytest.raises(InputError, match=r"suite\.yaml:8: .*join these lines"):
        load(project, f"not_contains:\n    - {words}\n      - end")


def load_rows(project, *rows):
    project.write("cases.csv", "\n".join(["id,input,contains,not_contains,notes", *rows]))
    return load_suite(project.write("suite.yaml", {"name": "s", "cases": ["cases.csv"]}))


@pytest.mark.parametrize(
    "row", ["a,Tell me, please,it,key", "a,Tell me,please,it,key,", "a,Pay $1,200,ok,key"]
)
def test_a_stray_comma_is_refused(project, row):
    with pytest.raises(InputError, match=r"cases.csv:3: .*double quotes"):
        load_rows(project, "b,Hi,it,key,", row)


@pytest.mark.parametrize("row", ['a,"Tell me, please",it,key', 'a, "Tell me, please", it, key,'])
def test_a_quoted_comma_is_text(project, row):
    assert load_rows(project, row).cases[0].expect.not_contains == ("key",)


def test_a_case_does_not_drop_what_it_leaves_unsaid_of_the_suites_checks(project):
    project.write("shop/a.py", "")
    shared = {"calls": [], "no_personal_data": {"kinds": ["card"]}, "files": {"a.py": {"excludes": ["eval"]}}}
    own = {
        "calls": ["look"],
        "no_personal_data": {"kinds": ["email"]},
        "files": {"a.py": {"contains": ["round"]}},
    }
    suite = {"name": "s", "workspace": "shop", "expect": shared}
    suite["cases"] = [{"id": "a", "input": "x", "expect": own}]
    merged = load_suite(project.write("suite.yaml", suite)).cases[0].expect
    assert (merged.extra_calls, merged.no_personal_data.kinds) == (False, ("card", "email"))
    assert (merged.files["a.py"].excludes, merged.files["a.py"].contains) == (("eval",), ("round",))
    suite["expect"], own["whole_words"] = {"excludes": ["cancel"]}, True
    with pytest.raises(InputError, match="narrow the suite's 'cancel'"):
        load_suite(project.write("suite.yaml", suite))
