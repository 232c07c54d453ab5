from collections.abc import Iterator
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial.core.errors import InputError
from seatrial.files import documents
from seatrial.files.yaml_text import parse_yaml, parse_yaml_streaming
from seatrial.suites.load import load_suite

HEADS = [
    "",
    "# A note\n",
    "name: s\n",
    "x-a: &a {k: 1}\n",
    "---\n",
    'text: "one\n',
    "b: |\n",
    "<<: {cases: 1}\n",
]
HEADS += ["cases: []\n", "  name: s\n", "{a: 1}\n", "--- {a: 1}\n", "? [a]\n", "a:\n"]
LINES = [
    "- {id: a}\n",
    "- *a\n",
    "- id: 01\n",
    "  more: 2\n",
    "  - b\n",
    "-\n",
    "\n",
    "# A note\n",
    '- two"\n',
]
LINES += ["name: t\n", "---\n", "- &a [x]\n", "- [\n", "\tc\n"]


def outcome(parse):
    try:
        data = parse()
        if isinstance(data, dict) and isinstance(data.get("cases"), Iterator):
            return data | {"cases": list(data["cases"])}
        return list(data) if isinstance(data, Iterator) else data
    except InputError:
        return "refused"


@settings(max_examples=400, derandomize=True)
@given(
    st.lists(st.sampled_from(HEADS), max_size=2),
    st.sampled_from(["cases:\n- c\n", "cases:\n  - c\n", "- c\n"]),
    st.lists(st.sampled_from(LINES), max_size=3),
)
def test_a_streamed_list_reads_as_a_whole_one(head, start, lines):
    content, path = "".join([*head, start, *lines]).encode(), Path("suite.yaml")
    assert outcome(lambda: parse_yaml_streaming(content, path, "cases")) == outcome(
        lambda: parse_yaml(content, path)
    )


def test_a_streamed_suite_loads_alike_and_its_problems_keep_their_lines(project, monkeypatch):
    case = "- {{id: {}, input: Hi, expect: {}}}\n".format
    top = "name: s\nx-checks: &checks {contains: [hi]}\ncases:\n" + case("a", "*checks") + "- more.yaml\n"
    path = project.write("suite.yaml", top)
    project.write("more.yaml", "# More\n" + case("b", "{equals: 1.10}"))
    whole = load_suite(path)
    monkeypatch.setattr(documents, "WORTH_STREAMING", 0)
    assert isinstance(documents.read_document(path, "cases").data["cases"], Iterator)
    assert load_suite(path) == whole
    for last, problem in [(case("c", "{contain: x}"), "contain"), ("- a: b: c\n", "not valid YAML")]:
        with pytest.raises(InputError, match=f"suite.yaml:6: .*{problem}"):
            load_suite(project.write("suite.yaml", top + last))
