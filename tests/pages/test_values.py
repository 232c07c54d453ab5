"""Whatever a value holds, its HTML is well formed, runs nothing and loses nothing."""

import json
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.trace import ModelCall, RequestedCall, ToolCall
from seatrial.report.view.excerpts import Quote
from seatrial.report.view.nesting import agents_of
from seatrial.report.view.values import request_of, shown

SIGNS = [
    "**",
    "*",
    "_",
    "`",
    "```",
    "\n",
    "\n\n",
    " ",
    "- ",
    "1. ",
    "# ",
    "> ",
    "|",
    "|-|\n",
    "[",
    "](",
    ")",
    "!",
]
SIGNS += [
    "]: ",
    '"',
    "<",
    ">",
    "&lt;",
    "\\",
    "script",
    "word",
    "7",
    "javascript:x",
    "http://h/p",
    "<img src=x>",
]
markdown = st.lists(st.sampled_from(SIGNS), max_size=30).map("".join)
words = st.text('ab "\\\n{[<:,', max_size=60)
values = st.recursive(
    st.none() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(words, inner, max_size=4),
)


class Read(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.text, self.marked, self.open = "", "", []
        self.feed(str(markup))
        assert not self.open

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert tag not in ("script", "img") and attributes.get("href", "http://").startswith("http://")
        assert attributes.keys() <= {"class", "open", "value", "href", "rel", "target"}
        self.text += attributes.get("value", "")
        self.open += [tag] * (tag not in ("br", "hr"))

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data
        self.marked += data * ("mark" in self.open)


@given(markdown)
def test_markdown_hides_no_word(source):
    text = Read(shown(source, style="message").html).text
    assert all(text.count(word) >= source.count(word) for word in ("script", "word", "7"))


@pytest.mark.parametrize("kept", ["2*3 and 4*5", "__init__", r"C:\_temp", "&lt;", "[note]: hidden"])
def test_markdown_leaves_alone_what_only_looks_like_it(kept):
    assert kept in Read(shown(f"- A list\n\n{kept}", style="message").html).text


def test_a_quotation_is_marked_across_formatting():
    found = shown("You get a **full** refund.", [Quote("a full refund")], style="message")
    assert found.is_markdown and Read(found.html).marked == "a full refund"


@given(st.lists(values, max_size=4))
def test_whole_json_loses_only_its_escapes(value):
    def bare(text):
        return re.sub(r"[\s\\]", "", text)

    expected = re.sub(r"\\.", lambda found: found[0].replace("n", ""), json.dumps(value))
    assert bare(Read(shown(value).html).text) == bare(expected)


@given(values, values, st.integers(0, 3000), st.integers(0, 300))
def test_cut_json_keeps_the_evidence(before, after, padding, most):
    value = [before, {"note": f"{'x ' * padding}The SECRET\nword"}, after]
    found = shown(value, [Quote("the secret word")], most)
    assert Read(found.html).marked == "The SECRET\nword"
    assert found.is_cut or padding < 400


@pytest.mark.parametrize(
    "sent",
    [
        {"messages": [{"role": "system", "content": "Rules"}, {"role": "user", "content": "Hi"}]},
        {
            "system": [{"type": "text", "text": "Rules"}],
            "messages": [{"role": "user", "content": [{"text": "Hi"}]}],
        },
        {
            "systemInstruction": {"parts": [{"text": "Rules"}]},
            "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
        },
        {"instructions": "Rules", "input": "Hi"},
    ],
)
def test_each_providers_request_is_read_as_messages(sent):
    found = request_of(sent | {"temperature": 0})
    assert [each.content for each in found.latest] == ["Rules", "Hi"]
    assert found.settings == {"temperature": 0}


def test_a_guardrail_between_two_calls_is_no_sub_agent():
    def model(prompt, *asks):
        requested = tuple(RequestedCall("1", name, {}) for name in asks)
        return ModelCall(0, api="openai-responses", request={"input": prompt}, text="ok", requested=requested)

    own_tool = ToolCall(0, "look", {"order": "number 12345"}, result="late", served=False)
    assert not any(agents_of([model("Help", "look"), own_tool, model("Is this rude?"), model("Help")]))
