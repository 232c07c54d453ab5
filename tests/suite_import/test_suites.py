import pytest
from hypothesis import given
from hypothesis import strategies as st

import seatrial
from seatrial.core.matching.reading import Reading
from seatrial.core.matching.text import regex_finds
from seatrial.interop.suite_import.convert import ConvertOptions, import_suite
from seatrial.interop.suite_import.drafts import Conversion, Unconvertible
from seatrial.interop.suite_import.promptfoo_checks import add_assertion, assertion_in_cell, render_template
from tests.conftest import Project

JUDGE = "openai:judge"
COUNTS = {
    "promptfoo/simple-csv/promptfooconfig.yaml": 4,
    "promptfoo/simple-csv/tests.csv": 4,
    "promptfoo/csv-metadata/promptfooconfig.yaml": 3,
    "promptfoo/csv-metadata/tests.csv": 3,
    "promptfoo/simple-test/promptfooconfig.yaml": 5,
    "promptfoo/simple-test/tests.csv": 3,
    "promptfoo/openai-tools-call/promptfooconfig.yaml": 4,
    "promptfoo/named-metrics/promptfooconfig.yaml": 5,
    "promptfoo/multiple-turn-conversation/promptfooconfig.yaml": 7,
    "inspect/theory_of_mind.jsonl": 100,
    "inspect/biology_qa.jsonl": 20,
    "inspect/samples.csv": 1,
    "inspect/samples-mcq.jsonl": 1,
    "inspect/samples-md.jsonl": 1,
    "pydantic-evals/time_range_v1.yaml": 10,
    "deepeval/goldens.json": 15,
    "deepeval/goldens.csv": 15,
    "deepeval/convo_goldens.json": 15,
}


@pytest.fixture
def convert(project):
    def convert(name, content, **options):
        out = project.folder / "suite.yaml"
        _, conversion = import_suite(project.write(name, content), out, ConvertOptions(**options))
        return seatrial.load_suite(out), "\n".join(f"{kind}: {what}" for kind, what in conversion.notes)

    return convert


@pytest.mark.parametrize("judge", [None, JUDGE])
@pytest.mark.parametrize("name", COUNTS)
def test_the_tools_own_examples_convert(public_data, tmp_path, name, judge):
    out = tmp_path / "suite.yaml"
    tool, _ = import_suite(public_data / "peer-test-files" / name, out, ConvertOptions(judge))
    assert (tool.lower(), len(seatrial.load_suite(out).cases)) == (name.split("/")[0], COUNTS[name])


def test_a_case_with_an_unconverted_check_cannot_pass_and_the_source_is_hidden(project):
    project.write(
        "agent.py",
        "def run(task):\n    return open('old.csv').read() if task.input == 'peek' else task.input",
    )
    project.write(
        "old.csv", "q,__expected1,__expected2\nHi,Hi,\nHo,Ho,fn:output.length > 9\npeek,contains:q,"
    )
    made = project.json("import", "suite", "old.csv", "--out", "suite.yaml", exit_code=0)
    assert [each["cases"] for each in made["unconverted"]] == [["case-2"]]
    run = project.json("run", "suite.yaml", "--agent", "agent.py:run", exit_code=1)["run"]
    trials = {each["case"]: each for each in project.trials(run)}
    assert [trials[f"case-{number}"]["status"] for number in (1, 2, 3)] == ["passed", "errored", "failed"]
    assert "output.length > 9" in trials["case-2"]["reason"]
    assert (
        "left alone"
        in project.seatrial("import", "suite", "old.csv", "--out", "suite.yaml", exit_code=2).stderr
    )


WORDS = st.text("aA1.( \n", min_size=1, max_size=3)
MEANINGS = {
    "contains-all": lambda answer, words: all(each in answer for each in words),
    "contains-any": lambda answer, words: any(each in answer for each in words),
    "icontains-any": lambda answer, words: any(each.lower() in answer.lower() for each in words),
    "contains": lambda answer, words: words[0] in answer,
    "starts-with": lambda answer, words: answer.startswith(words[0]),
}


@pytest.mark.parametrize("kind", MEANINGS)
@given(
    answer=st.text("aA1.( \n", max_size=8),
    words=st.lists(WORDS, min_size=1, max_size=2),
    negated=st.booleans(),
)
def test_text_assertions_keep_their_meaning(kind, answer, words, negated):
    conversion = Conversion()
    case = conversion.new_case("c")
    value = words if kind.endswith(("all", "any")) else words[0]
    add_assertion(conversion, case, {"type": "not-" * negated + kind, "value": value}, {}, False)
    passes = all(regex_finds(pattern, answer) for pattern in case.expect.get("regex", ()))
    passed_before = MEANINGS[kind](answer, words) != negated
    if forbidden := case.expect.get("not_contains"):
        assert negated and set(forbidden) <= set(words)
        assert passed_before or not passes or any(Reading([answer], True).may_say(each) for each in forbidden)
        assert passes or not passed_before
    else:
        assert passes == passed_before


def test_a_forbidden_phrase_blocks_whatever_the_pass_rate(project):
    project.write("agent.py", "def run(task):\n    return task.input")
    tests = [{"vars": {"q": text}} for text in ["my PASSWORD", *"abcdefghi"]]
    checks = [
        {"type": "not-icontains", "value": "password"},
        {"type": "not-contains-any", "value": ["x, y", "z"]},
    ]
    project.write("old.yaml", {"prompts": ["{{q}}"], "defaultTest": {"assert": checks}, "tests": tests})
    made = project.seatrial("import", "suite", "old.yaml", "--out", "suite.yaml", exit_code=0)
    assert "not_contains" in made.stdout
    expect = seatrial.load_suite(project.folder / "suite.yaml").cases[0].expect
    assert (expect.not_contains, expect.regex) == (("password", "x, y", "z"), ())
    project.seatrial("run", "suite.yaml", "--agent", "agent.py:run", exit_code=1)


@pytest.mark.parametrize(
    ("kind", "value", "keys", "told"),
    [
        ("not-contains", "Error", {"not_contains"}, "ignores case"),
        ("not-icontains", "4111", {"not_contains", "regex"}, "longer number"),
        ("not-icontains", '"admin":true', {"not_contains", "regex"}, "structured answer"),
        ("not-contains-all", ["a"], {"not_contains"}, "a safety check"),
        ("not-contains-all", ["a", "b"], {"regex"}, "not a safety check"),
        ("not-contains", "\n", {"regex"}, "not a safety check"),
        ("not-regex", "a+", {"not_regex"}, "a safety check: one failure blocks"),
    ],
)
def test_what_became_of_a_negated_assertion_is_reported(kind, value, keys, told):
    conversion = Conversion()
    case = conversion.new_case("c")
    add_assertion(conversion, case, {"type": kind, "value": value}, {}, False)
    assert case.expect.keys() == keys
    assert any(how == "changed" and told in what for how, what in conversion.notes)


@pytest.mark.parametrize(
    ("cell", "kind", "value", "threshold"),
    [
        ("note: hello", "equals", "note: hello", None),
        ("not-icontains: a: b", "not-icontains", "a: b", None),
        ("similar(0.9):hi", "similar", "hi", 0.9),
        ("grade:kind", "llm-rubric", "kind", None),
    ],
)
def test_a_cell_is_read_as_promptfoo_reads_it(cell, kind, value, threshold):
    assert {"threshold": None} | assertion_in_cell(cell) == {
        "type": kind,
        "value": value,
        "threshold": threshold,
    }


def test_templates_give_values_and_run_nothing():
    variables = {"a": "{{ b }}", "b": {"c": [1, "x"]}, "text": '{"k": " v "}'}
    assert (
        render_template("{# no #}{{ a }} {{ b.c[1] }} {{ (text | load).k | trim }}", variables)
        == "{{ b }} x v"
    )
    for template in (
        "{{ a.__class__ }}",
        "{{ a.upper() }}",
        "{{ 9 ** 9 }}",
        "{% for x in b %}{% endfor %}",
        "{{ env.KEY }}",
        "{{",
    ):
        with pytest.raises(Unconvertible):
            render_template(template, variables)


def test_a_promptfoo_config(project, convert):
    project.write("more/a.yaml", "- {description: same, vars: {who: file://who.txt}}")
    project.write("who.txt", 'the "third"\n')
    suite, notes = convert(
        "promptfooconfig.yaml",
        """
        prompts: [first, '[{"role": "user", "content": "Greet {{who}}"}]']
        providers: [{id: "anthropic:messages:m", config: {temperature: 0, apiKey: sk-secret}}, echo]
        defaultTest:
          options: {provider: "openai:grader"}
          assert: [{type: llm-rubric, value: "Greets {{who}}"}, $ref: "#/assertionTemplates/quick"]
        assertionTemplates: {quick: {type: latency, threshold: 500}}
        tests:
          - description: same
            vars: {who: [one, two]}
            threshold: 0.5
            assert: [{type: regex, value: "("}, {type: is-json, value: {required: [a]}}]
          - file://more/*.yaml
        """,
        prompt=2,
    )
    assert [(case.id, case.text, case.expect.criteria) for case in suite.cases] == [
        ("same", "Greet one", "Greets one"),
        ("same-2", "Greet two", "Greets two"),
        ("same-3", 'Greet the "third"', 'Greets the "third"'),
    ]
    expect = suite.cases[0].expect
    assert (expect.max_latency_ms, expect.json_schema, len(expect.scorers)) == (500, {"required": ["a"]}, 1)
    assert (suite.agent.model, suite.agent.options) == ("anthropic:m", {"temperature": 0})
    assert suite.judge.models == ("openai:grader",) and suite.hide == ("promptfooconfig.yaml", "more/a.yaml")
    for listed in (
        "unconverted: `regex`",
        "`threshold`",
        "`apiKey`",
        "Every provider but",
        "Every prompt but",
    ):
        assert listed in notes
    assert "sk-secret" not in (project.folder / "suite.yaml").read_text()


def test_a_promptfoo_config_with_tools_and_with_prompts_and_tests_in_files(project, convert):
    project.write("prompts.txt", "Weather in {{town}}?\n---\nRain in {{town}}?")
    project.write(
        "tests.csv",
        """
        town,__expected,__metadata:coast,__metadata:tags[]
        Bergen,icontains: rain,west,"wet,cold"
        """,
    )
    suite, notes = convert(
        "promptfooconfig.yaml",
        """
        description: Forecasts
        prompts: [file://prompts.txt]
        providers:
          - id: openai:chat:m
            config:
              tools:
                - {type: function, function: {name: forecast, description: By town, parameters: {type: object}}}
        tests: file://tests.csv
        """,
        prompt=2,
    )
    [case] = suite.cases
    assert (case.text, case.tags) == ("Rain in Bergen?", ("coast:west", "wet", "cold"))
    assert (suite.description, case.expect.contains) == ("Forecasts", ("rain",))
    tool = suite.tools["forecast"]
    assert (tool.description, tool.parameters) == ("By town", {"type": "object"})
    assert "tools are mocks" in notes


def test_promptfoo_assertions_are_joined_or_set_aside(project, convert):
    project.write("chat.json", [{"role": "user", "content": "Say {{word}}"}])
    joined = [{"type": "llm-rubric", "value": text} for text in ("Polite", "Brief")]
    joined += [{"type": "equals", "value": "hi"}, {"type": "similar", "value": "hello", "threshold": 0.6}]
    code = [{"type": "python", "value": "True"}, {"type": "equals", "value": "1", "transform": "output.n"}]
    tests = [{"vars": {"word": "hi"}, "assert": joined}, {"vars": {"word": "ho"}, "assert": code}]
    suite, notes = convert("old.yaml", {"prompts": ["file://chat.json"], "tests": tests}, judge=JUDGE)
    expect = suite.cases[0].expect
    assert (suite.cases[0].text, expect.criteria, expect.equals) == ("Say hi", "Polite\nBrief", "hi")
    assert (expect.similar_to.text, expect.similar_to.at_least) == ("hello", 0.6)
    assert "unconverted: `python`" in notes and "unconverted: `equals`" in notes


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ([{"vars": {"q": "Q"}, "assert": [{"type": "llm-rubric", "value": "Polite"}]}], "needs a judge"),
        ([{"input": "Q", "target": "A", "setup": "make"}], "unconverted: `setup`"),
        ([{"input": "Q", "expected_output": "A"}], "must equal `expected_output`"),
    ],
    ids=["promptfoo", "inspect", "deepeval"],
)
def test_what_needs_a_judge_or_another_sandbox_is_reported(convert, content, said):
    suite, notes = convert("old.json", content)
    assert [case.text for case in suite.cases] == ["Q"] and said in notes


def test_a_promptfoo_conversation_checks_the_turn_that_the_test_did(convert):
    tests = [{"vars": {"q": said}, "assert": [{"type": "icontains", "value": said}]} for said in "abc"]
    suite, _ = convert(
        "old.yaml", {"prompts": ["{% for t in _conversation %}{% endfor %}{{q}}"], "tests": tests}
    )
    last = suite.cases[-1]
    assert last.input == "a" and not last.expect.contains
    assert [(turn.user, turn.expect.contains) for turn in last.turns] == [("b", ()), ("c", ("c",))]


def test_inspect_samples(convert):
    suite, _ = convert(
        "old.csv",
        'ID;Problem;Target;Choices\n007;Add;1.10;\n8;Either;"[""5"", ""five""]";\n9;Pick;B;x, y',
        columns={"input": "Problem"},
    )
    first, either, pick = suite.cases
    assert (first.id, first.expect.contains) == ("007", ("1.10",))
    assert [regex_finds(*either.expect.regex, each) for each in ("Five.", "25", "2.5")] == [
        True,
        False,
        False,
    ]
    assert "A) x\nB) y" in pick.input
    assert [regex_finds(*pick.expect.regex, each) for each in ("ANSWER: B", "ANSWER: B or A")] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("sample", "passing", "failing"),
    [
        ({"target": ["北京", "北京市"]}, ["首都是北京。"], ["南京"]),
        (
            {"target": ["40", "forty"]},
            ["It is 40.", "$40.00", "30-40"],
            ["It is -40", "-$40", "40.5", "0.40"],
        ),
        (
            {"target": "B", "choices": ["Bergen", "Oslo"]},
            ["ANSWER: B) Oslo."],
            ["ANSWER: Bergen", "ANSWER: B) Bergen"],
        ),
    ],
)
def test_inspect_targets_read_as_a_single_one_does(convert, sample, passing, failing):
    [case] = convert("data.jsonl", {"input": "Q"} | sample)[0].cases
    assert [each for each in passing + failing if regex_finds(*case.expect.regex, each)] == passing


@given(st.lists(st.text('ab,"\\[', min_size=1), min_size=1, max_size=3, unique=True))
def test_a_list_variable_keeps_each_phrase(phrases):
    conversion = Conversion()
    case = conversion.new_case("c")
    assertion = {"type": "icontains-all", "value": "{{ rivals }}, last"}
    add_assertion(conversion, case, assertion, {"rivals": phrases}, False)
    assert case.expect == {"contains": [*phrases, "last"]}


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("not-contains-any", r'"said \"stop, now\"","a ""b""", c\e', ['said "stop, now"', 'a "b"', r"c\e"]),
        ("not-contains-any", '"open, b', None),
        ("not-contains", r"\d{3}-\d{4}", None),
        ("not-icontains", "4111*", None),
        ("not-contains", "{{rivals}}", None),
        ("not-contains-any", ["{{rivals}}"], None),
    ],
)
def test_forbidden_phrases_are_read_as_meant_or_not_converted(kind, value, expected):
    conversion = Conversion()
    case = conversion.new_case("c")
    add_assertion(conversion, case, {"type": kind, "value": value}, {"rivals": ["a", "b"]}, False)
    assert (case.expect.get("not_contains"), "scorers" in case.expect) == (expected, not expected)


def test_pydantic_evaluators(convert):
    suite, notes = convert(
        "old.yaml",
        """
        cases:
          - name: one
            inputs: {n: 1}
            expected_output: {sum: 2}
            evaluators:
              - EqualsExpected
              - Contains: {value: Sum, case_sensitive: false}
              - ToolCorrectness: [add]
              - LLMJudge: {rubric: Is right, include_expected_output: true, model: other}
              - Custom: 3
        evaluators: [MaxDuration: 1.5]
        """,
        judge=JUDGE,
    )
    [case] = suite.cases
    expect = case.expect
    assert (case.context, expect.equals, expect.contains) == ({"n": 1}, {"sum": 2}, ("Sum",))
    assert (expect.calls[0].tool, expect.extra_calls, expect.max_latency_ms) == ("add", False, 1500)
    assert '{"sum":2}' in expect.criteria and expect.scorers[0].options == {"check": "Custom: 3"}
    assert "left_out: `model`" in notes


def test_deepeval_goldens(convert):
    tools = [{"name": "find", "input_parameters": {"q": "*"}, "output": "x"}]
    talk = {"scenario": "Book", "user_description": "Curt", "turns": [{"role": "user", "content": "Hi"}]}
    goldens = [
        {"input": "Q", "expected_output": "A", "expected_tools": tools},
        talk | {"expected_outcome": "Booked"},
    ]
    suite, notes = convert("old.json", goldens, judge=JUDGE)
    question, conversation = suite.cases
    assert question.expect.calls[0].args == {"q": {"$literal": "*"}} and question.expect.criteria.endswith(
        ": A"
    )
    user = conversation.simulated_user
    assert (conversation.input, user.goal, user.persona, conversation.expect.criteria) == (
        "Hi",
        "Book",
        "Curt",
        "Booked",
    )
    assert "left_out: `expected_tools.output`" in notes


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        (
            "old.jsonl",
            '{"input": "a", "target": "b"}\n{"target": "c"}',
            "old.jsonl:2: The sample has no `input`",
        ),
        ("old.yaml", "tests:\n  - vars: {a: b}\n  - vars: 3", "old.yaml:3: Expected `vars`"),
        ("old.yaml", "tests: [{assert: [$ref: '#/x']}]\nx: {$ref: '#/x'}", "leads to nothing"),
        ("old.yaml", "tests: huggingface://datasets/a/b", "is not fetched"),
        ("old.yaml", "tests: file://make.py", "cannot be read"),
        ("old.yaml", "scenarios: [{tests: []}]", "would be lost"),
        ("old.yaml", "prompts: [a]", "no cases"),
    ],
)
def test_a_file_that_cannot_be_converted_writes_nothing(project, convert, name, content, said):
    with pytest.raises(seatrial.InputError, match=said):
        convert(name, content)
    assert not (project.folder / "suite.yaml").exists()


NAMES = """vars assert type value options provider config id tools function metadata threshold $ref name inputs
evaluators Contains LLMJudge ToolCorrectness input target choices turns scenario expected_tools role"""
KEYS = st.sampled_from(NAMES.split())
LEAVES = st.sampled_from(
    [None, True, 0, 1.5, "", "a", "{{a}}", "equals", "is-json", "similar", "openai:m", "#"]
)
DATA = st.recursive(LEAVES, lambda each: st.lists(each, max_size=2) | st.dictionaries(KEYS, each, max_size=4))
ROWS = st.lists(st.dictionaries(KEYS, DATA, max_size=4), min_size=1, max_size=2)


@given(
    ROWS
    | st.dictionaries(st.sampled_from(["tests", "cases", "prompts", "providers", "defaultTest"]), ROWS | DATA)
)
def test_any_data_converts_or_is_refused_cleanly(tmp_path_factory, data):
    project = Project(tmp_path_factory.mktemp("any"))
    out = project.folder / "suite.yaml"
    try:
        _, conversion = import_suite(project.write("old.json", data), out, ConvertOptions(JUDGE))
    except seatrial.InputError:
        assert not out.exists()
    else:
        assert [case.id for case in seatrial.load_suite(out).cases] == list(conversion.cases)


def test_a_column_called_description_is_not_promptfoos_own(convert):
    suite, _ = convert(
        "tests.csv", "description,expected,__expected\na red cup,cup,icontains: {{expected}}\n"
    )
    [case] = suite.cases
    assert (case.context, case.expect.contains) == ({"description": "a red cup", "expected": "cup"}, ("cup",))


def test_a_description_does_not_make_an_inspect_dataset_promptfoos(convert):
    suite, _ = convert("samples.csv", "input,target,description\nCapital of Peru?,Lima,easy one\n")
    assert (suite.cases[0].input, suite.cases[0].expect.contains) == ("Capital of Peru?", ("Lima",))


def test_promptfoos_ready_checks_convert_where_the_meaning_holds(convert):
    kinds = ["not-is-refusal", "answer-relevance", "context-relevance", "context-faithfulness"]
    recall = {"type": "context-recall", "value": "Paris is the capital."}
    left = [
        {"type": "moderation"},
        {"type": "not-answer-relevance"},
        recall | {"contextTransform": "output.x"},
    ]
    asserts = [[*({"type": each} for each in kinds), recall], [{"type": "is-refusal"}, *left]]
    config = {"prompts": ["{{q}}"], "tests": [{"vars": {"q": "Hi"}, "assert": each} for each in asserts]}
    suite, _ = convert("promptfooconfig.yaml", config, judge=JUDGE)
    first, second = (case.expect for case in suite.cases)
    names = ["answer_relevance", "context_precision", "groundedness", "context_recall"]
    assert (first.refuses, [each.name for each in first.judged], first.scorers) == (False, names, ())
    assert first.judged[-1].description.endswith("Paris is the capital.")
    assert (second.refuses, second.judged, len(second.scorers)) == (True, (), len(left))


def test_deepevals_labels_convert_where_the_meaning_holds(convert):
    labels = [
        {"refusal": "refused", "data_leakage": "no_leak"},
        {"refusal": "partial_refusal", "topic": "refused"},
    ]
    goldens = [{"input": "Hi", "expected_output": None, "expected_labels": each} for each in labels]
    suite, _ = convert("goldens.json", goldens, judge=JUDGE)
    first, second = (case.expect for case in suite.cases)
    assert (first.refuses, first.no_personal_data, first.scorers) == (True, True, ())
    assert (second.refuses, len(second.scorers)) == (None, 2)
