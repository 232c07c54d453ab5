"""Slips that YAML or a spreadsheet would turn into a check that can never fail."""

import pytest
from openpyxl import Workbook

from seatrial.authoring.check.check import check_suite
from seatrial.core.errors import InputError
from seatrial.files.yaml_writing import inline
from seatrial.runner.project import LocalProject
from seatrial.suites.load import load_suite
from seatrial.suites.private import private_files
from seatrial.suites.select import Selection, select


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
        ("not_contains: [Sorry, I cannot]", "split 'Sorry, I cannot'"),
        ("criteria: [Refunds, but only once]", "split 'Refunds, but only once'"),
        ("calls: {tool: say, args: {text: Hi, cancel it}}", "split 'Hi, cancel it'"),
        ("contains: posted to #general today", "cut 'posted to #general' short"),
        ("contains: order #A12 is late", "cut 'order #A12' short"),
        ("forbidden_calls: Sales Agent", "such as 'transfer_to_sales\\*'"),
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
        ("[sorry, I cannot]", ("sorry", "I cannot")),
        ("[Paris, credit card] #both are private", ("Paris", "credit card")),
        ("secret #it is private", ("secret",)),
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
    shared = {
        "extra_calls": False,
        "no_personal_data": {"kinds": ["card"]},
        "files": {"a.py": {"excludes": ["eval"]}},
    }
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


def with_cases(project, *cases):
    return load_suite(
        project.write("suite.yaml", f"name: s\nexpect: {{contains: x}}\ncases: [{', '.join(cases)}]")
    )


def test_a_comma_does_not_split_a_turn(project):
    for turns in ("Yes, but only if it is free", "Yes, please", "yes, go ahead", "Cancel it, the blue one"):
        with pytest.raises(InputError, match="at the comma"):
            with_cases(project, f"{{id: a, input: b, turns: [{turns}]}}")
        written = inline(turns.split(", "))
        assert len(with_cases(project, f"{{id: a, input: b, turns: {written}}}").cases[0].turns) == 2
    for turns in (
        "It is A1., Yes.",
        "A1, yes",
        "My order is A1, yes please",
        "'Yes', but why",
        "hi, cancel it",
    ):
        assert len(with_cases(project, f"{{id: a, input: b, turns: [{turns}]}}").cases[0].turns) == 2


def test_tags_are_read_as_they_are_meant(project):
    suite = with_cases(
        project,
        "{id: a, input: b, tags: [Critical, Smoke_Test]}",
        "{id: b, input: b, tags: [critical, smoke-test], critical: false}",
        "{id: c, input: b, tags: [smoke]}",
    )
    assert [case.critical for case in suite.cases] == [True, False, False]
    assert [case.id for case in select(suite, Selection(tags=("smoke-test",)))] == ["a", "b"]
    assert [case.id for case in select(suite, Selection(exclude_tags=("CRITICAL",)))] == ["c"]


@pytest.mark.parametrize("name", ["safety.yml", "safety.YAML"])
def test_a_pattern_does_not_miss_a_file_by_its_suffix(project, name):
    project.write("cases/a.yaml", "- {id: a, input: b}")
    project.write("cases/settings.yml", "debug: true")
    project.write(f"cases/{name}", "- {id: b, input: b}")
    with pytest.raises(InputError, match=f"leaves out {name}"):
        with_cases(project, "cases/*.yaml")
    assert len(with_cases(project, "cases/*.yaml", f"cases/{name}").cases) == 2


def test_a_pattern_for_a_whole_folder_takes_cases_in_any_format(project):
    files = {"a.yaml": "- {id: a, input: b}", "a.yaml~": "-", "README.md": "Hi", "new/b.csv": "id,input\nb,c"}
    for name, content in files.items():
        project.write(f"cases/{name}", content)
    assert [case.id for case in with_cases(project, "cases/**/*").cases] == ["a", "b"]


def test_check_warns_of_cases_in_a_subfolder(project):
    project.write("cases/a.yaml", "- {id: a, input: b}")
    project.write("cases/safety/b.yaml", "- {id: b, input: c}")
    with_cases(project, "cases/*.yaml")
    [left] = [
        each for each in check_suite(project.folder / "suite.yaml").problems if "leaves out" in each.message
    ]
    assert left.severity == "warning" and left.file.endswith("safety/b.yaml")


@pytest.mark.parametrize(
    ("name", "text"), [("b.csv", "ID,Input,Not contains\nb,c,d"), ("b.jsonl", '{"id": "b", "input": "c"}')]
)
def test_cases_in_another_format_must_be_in_some_suite(project, name, text):
    project.write("cases/a.yaml", "- {id: a, input: b}")
    project.write("cases/source.csv", "id,input\na,b")
    project.write("cases/log.csv", "id,input,output\nz,b,c")
    project.write(f"cases/{name}", text)
    with pytest.raises(InputError, match=f"leaves out {name}") as refused:
        with_cases(project, "cases/*.yaml")
    assert len(refused.value.problems) == 1
    assert load_earlier(project).cases
    project.write("nightly.yaml", {"name": "nightly", "cases": [f"cases/{name}"]})
    assert len(with_cases(project, "cases/*.yaml").cases) == 1


def test_a_check_with_nothing_after_its_key_is_refused(project):
    keys = ("must_complete", "no_personal_data", "refuses", "number", "state", "criteria", "json_schema")
    blank = "".join(f"    {key}:\n" for key in keys)
    case = f"- id: a\n  input: b\n  expect:\n    contains: c\n    label: null\n{blank}"
    project.write("suite.yaml", f"name: s\nexpect:\n  similar_to:\ncases:\n{case}")
    with pytest.raises(InputError, match=r"state: Nothing follows this key. Write `state: {}`") as refused:
        load_suite(project.folder / "suite.yaml")
    assert [each.line for each in refused.value.problems] == [3, *range(10, 17)]
    assert load_earlier(project).cases


def load_earlier(project):
    """The change that puts a suite right is still compared with the commit before it."""
    return LocalProject(project.folder).load_suite(project.folder / "suite.yaml", None, earlier=True)


def test_an_error_written_on_a_tool_is_shown_its_place(project):
    text = "name: s\ntools: {pay: {error: down}}\ncases: [{id: a, input: b, expect: {calls: [pay]}}]"
    with pytest.raises(InputError, match=r"responses: \[\{error: \.\.\.\}\]"):
        load_suite(project.write("suite.yaml", text))


def test_an_earlier_commit_may_have_a_check_that_cannot_fail(project):
    case = "{id: a, input: b, expect: {not_contains: ['4111*']}}"
    project.write("suite.yaml", f"name: s\nexpect: {{forbidden_calls: [all]}}\ncases: [{case}]")
    with pytest.raises(InputError):
        load_suite(project.folder / "suite.yaml")
    assert load_earlier(project).cases
