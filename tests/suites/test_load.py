import pytest

from seatrial.core.errors import InputError
from seatrial.core.tools import CallPattern
from seatrial.suites.load import load_suite, parse_suite
from seatrial.suites.select import Selection, select

CASE = "{id: a, input: x, expect: {contains: y}}"


def load(project, text):
    return load_suite(project.write("suite.yaml", text))


def problems(project, text):
    with pytest.raises(InputError) as caught:
        load(project, text)
    return [str(each).removeprefix(f"{project.folder}/") for each in caught.value.problems]


def test_text_stays_as_typed(project):
    suite = load(
        project,
        """
        name: 2024-01-01
        env: {DEBUG: no, PIN: 012, V: 1.10, ON: true}
        x-args: &args {id: 1.10, amount: 1.10, ids: [7], code: {$one_of: [1, 2]}, urgent: no}
        tools:
          pay:
            parameters:
              properties:
                id: {type: string, enum: [1.10, 2]}
                amount: {type: number}
                ids: {type: array, items: {$ref: "#/properties/id"}}
                code: {anyOf: [{type: string}, {type: null}]}
                urgent: {type: boolean}
            responses: {args: {id: 7}, returns: 7}
        cases:
          - {id: 012, input: no, expect: {equals: 1.10, calls: {tool: pay, args: *args}}}
          - {id: 1.10, input: [{role: user, content: 42}], expect: {equals: 42, calls: {tool: other, args: *args}}}
        """,
    )
    first, second = suite.cases
    assert (suite.name, suite.env) == ("2024-01-01", {"DEBUG": "no", "PIN": "012", "V": "1.10", "ON": "true"})
    assert (first.id, first.input, first.expect.equals) == ("012", "no", "1.10")
    assert (second.id, second.text, second.input[0]["content"], second.expect.equals) == (
        "1.10",
        "42",
        "42",
        42,
    )
    typed = {"id": "1.10", "amount": 1.1, "ids": ["7"], "code": {"$one_of": ["1", "2"]}, "urgent": False}
    assert first.expect.calls[0].args == typed
    assert second.expect.calls[0].args["id"] == 1.1
    pay = suite.tools["pay"]
    assert (pay.responses[0].args, pay.responses[0].returns) == ({"id": "7"}, 7)
    assert pay.parameters["properties"]["id"]["enum"] == ["1.10", "2"]
    assert pay.parameters["properties"]["code"]["anyOf"][1] == {"type": "null"}


def test_defaults_merge_into_each_case(project):
    own, bare = load(
        project,
        """
        name: s
        timeout: 9
        context: {plan: free, region: eu}
        rubric: {safety: 1}
        judge: {models: openai:m}
        expect: {not_contains: [a, b], calls: look, max_steps: 5, criteria: Polite., state: {ignore: log}}
        cases:
          - id: own
            input: x
            timeout: 2
            context: {plan: pro}
            expect: {not_contains: [b, c], calls: [], max_steps: 0, criteria: Brief., state: {removed: {t: 1}}}
          - {id: bare, input: x}
        """,
    ).cases
    assert (own.expect.not_contains, own.expect.calls, own.expect.max_steps) == (("a", "b", "c"), (), 0)
    assert (own.expect.criteria, own.context) == ("Polite.\nBrief.", {"plan": "pro", "region": "eu"})
    assert (own.expect.state.ignore, own.expect.state.removed) == (("log",), {"t": ("1",)})
    assert (own.timeout, bare.timeout, bare.rubric, bare.expect.calls) == (
        2,
        9,
        {"safety": 1},
        (CallPattern("look"),),
    )


def test_problems_of_all_files_come_at_once(project):
    project.write("more.csv", "id,input,contains,max steps\na,x,y,\nb,x,y,many\n")
    project.write("more.yaml", "- id: c\n  input: x\n  contains: y\n")
    found = problems(
        project, f"name: s\nrepeets: 2\ncases:\n  - {CASE}\n  - more.csv\n  - more.yaml\n  - mroe.csv\n"
    )
    expected = [
        ("suite.yaml:2:", "Did you mean 'repeats'"),
        ("suite.yaml:7:", "Did you mean 'more.csv'"),
        ("more.csv:2:", "suite.yaml:4 has it"),
        ("more.csv:3:", "'many'"),
        ("more.yaml:3:", "Put it under `expect`"),
    ]
    for problem, (place, words) in zip(found, expected, strict=True):
        assert problem.startswith(place) and words in problem


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("cases: []", "no cases"),
        ("description: x", "no cases"),
        (f"name: t\ncases: [{CASE}]", "given twice"),
        (f"source: {{folder: /}}\ncases: [{CASE}]", "Unknown key 'source'"),
        (f"tools: {{t: {{function: gone.py:f}}}}\ncases: [{CASE}]", "no file"),
        (
            f"judge: {{models: openai:m, categories: {{x: {{votes: 1}}}}}}\ncases: [{CASE}]",
            "No case has the tag",
        ),
        ("cases: [{id: a, input: x, expect: {criteria: Kind.}}]", "Nothing would judge"),
        ("cases: [{id: a, input: x, expect: {regex: '('}}]", "cases[0].expect"),
        ("cases: [{id: a, input: [{text: x}], expect: {contains: y}}]", "`role`"),
        ("cases: [{id: a, input: x, expect: {scorers: no.such.module:f}}]", "no module"),
    ],
)
def test_an_invalid_suite_is_refused(project, text, complaint):
    [problem] = problems(project, f"name: s\n{text}")
    assert complaint in problem and problem.startswith(("suite.yaml:1:", "suite.yaml:2:"))


@pytest.mark.parametrize(
    "expect",
    [
        "{}",
        "",
        "{contains: []}",
        "{call_order: exact}",
        "{must_complete: false}",
        "{extra_calls: true}",
        "{json_schema: {}}",
    ],
)
def test_a_case_with_nothing_to_check_is_refused(project, expect):
    [problem] = problems(project, f"name: s\ncases:\n- id: a\n  input: x\n  expect: {expect}")
    assert problem.startswith("suite.yaml:3:") and "nothing to check" in problem


@pytest.mark.parametrize(
    "expect",
    [
        {"calls": []},
        {"equals": None},
        {"equals": False},
        {"max_steps": 0},
        {"extra_calls": False},
        {"state": {}},
        {"ranking": ["a", "b"]},
    ],
)
def test_an_empty_or_false_value_can_be_a_check(expect):
    assert (
        parse_suite({"name": "s", "cases": [{"id": "a", "input": "x", "expect": expect}]}).cases[0].id == "a"
    )


def test_columns_become_a_case(project):
    project.write(
        "cases/a.csv",
        """
        ID,Question,Tags,Contains,Not contains,Regex,Calls,context.userId,Critical,Sprint,Remarks
        1,[urgent] help,"a, b","Hello, world|bye","[""x, y""]",[a-z]+|no,"[{""tool"": ""t""}]",012,Yes,skip me,and me
        """,
    )
    [case] = load(
        project, "name: s\ncases: {file: cases/*.csv, columns: {input: Question}, ignore: sprint}"
    ).cases
    assert (case.input, case.tags, case.context, case.critical) == (
        "[urgent] help",
        ("a", "b"),
        {"userId": "012"},
        True,
    )
    expect = case.expect
    assert (expect.contains, expect.not_contains) == (("Hello, world", "bye"), ("x, y",))
    assert (expect.regex, expect.calls) == (("[a-z]+|no",), (CallPattern("t"),))


@pytest.mark.parametrize(
    ("column", "cell", "complaint"),
    [
        ("not_contians", "x", "Did you mean 'not_contains'"),
        ("not_contains", '"password, secret"', "one phrase or several"),
        ("not_contains", "['a']", "straight double quotes"),
        ("calls", '"[{tool: t}]"', "straight double quotes"),
    ],
)
def test_a_cell_that_could_weaken_a_check_is_refused(project, column, cell, complaint):
    project.write("c.csv", f"id,input,contains,{column}\na,x,y,{cell}\n")
    [problem] = problems(project, "name: s\ncases: c.csv")
    assert problem.startswith("c.csv:2:") and complaint in problem


def test_the_callers_data_is_left_as_it_was():
    data = {"name": "s", "cases": [{"id": "a", "input": "x", "expect": {"contains": "y"}}]}
    assert parse_suite(data) == parse_suite(data)


def test_selection():
    labels = {"pay-1": (["pay"], "easy"), "pay-2": (["pay", "slow"], "hard"), "mail": (["mail"], "hard")}
    cases = [
        {"id": id, "input": id, "tags": tags, "difficulty": level} for id, (tags, level) in labels.items()
    ]
    suite = parse_suite({"name": "s", "expect": {"contains": "x"}, "cases": cases})

    def chosen(**lists):
        return [case.id for case in select(suite, Selection(**lists))]

    assert chosen() == chosen(tags=("mail", "pay")) == list(labels)
    assert chosen(tags=("pay",), difficulties=("hard",)) == ["pay-2"]
    assert chosen(ids=("pay-*",), exclude_tags=("slow",)) == ["pay-1"]
    with pytest.raises(InputError, match=r"(?s)Did you mean 'slow'.*Did you mean 'mail'"):
        chosen(ids=("mial", "pay-1"), exclude_tags=("slwo",))
    with pytest.raises(InputError, match="at once"):
        chosen(tags=("mail",), difficulties=("easy",))
