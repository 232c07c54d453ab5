"""Read services' replies, compose their requests, and find a Node module's declarations."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.service_replies import BadReply, ServiceReply
from seatrial.core.service_requests import BadRequest, ServiceSession
from seatrial.sandbox.node_exports import replace_export
from tests.gateway.provider import Say, chat, events, messages, responses

SSE, TEXT = "text/event-stream", "Café closed.\nSorry."
ASKED = {"model": "m", "stream": True}
SETTINGS = {"body": None, "headers": {}, "answer": None, "event": None, "session": None}


def answer(content_type, body, path=None, event=None):
    return ServiceReply(content_type, "".join(body).encode(), content_type == "data").answer(path, event)


@pytest.mark.parametrize(
    ("content_type", "body", "path"),
    [
        ("text/plain", TEXT, None),
        ("application/json", json.dumps({"a": [{"b": TEXT}]}), "a[-1].b"),
        ("application/x-ndjson", [json.dumps({"t": each}) + "\r\n" for each in TEXT], "t"),
        (SSE, ": ping\r\n\r\ndata: Café clo\r\n\r\ndata: sed.\r\ndata: Sorry.", None),
        (SSE, events(*({"type": "text-delta", "delta": each} for each in TEXT)), None),
        (SSE, "id: 1\ndata: Café clo\n\nretry: 5\ndata: sed.\nSorry.\n\n", None),
        ("data", [f"0:{json.dumps(each)}\n" for each in TEXT], None),
        ("text/plain", [f"0:{json.dumps(each)}\n" for each in TEXT], None),
        ("text/html", events(*({"type": "text-delta", "delta": each} for each in TEXT)), None),
        (SSE, events({"c": ""}, *({"c": [{"type": "text", "text": each}]} for each in TEXT), {"c": []}), "c"),
        ("application/json", json.dumps({"reply": TEXT, "error": "One tool failed."}), "reply"),
        ("application/json", json.dumps({"error": TEXT}), "error"),
        *((SSE, api(Say(TEXT), ASKED), None) for api in (chat, responses, messages)),
    ],
)
def test_each_format_gives_its_text(content_type, body, path):
    assert answer(content_type, body, path) == TEXT


@pytest.mark.parametrize(
    "last",
    [
        "event: error\ndata: gone\n\n",
        "event: error\n\n",
        *events(
            {"type": "error", "errorText": "gone"},
            {"error": {"message": "gone"}},
            {"id": "1", "choices": [], "error": {"message": "gone"}},
            {"choices": [{"delta": {}, "finish_reason": "error"}]},
            {"type": "finish", "finishReason": "error"},
            {"type": "abort"},
            {"type": "response.failed"},
            {"type": "RUN_ERROR"},
        ),
    ],
)
def test_a_stream_with_an_error_is_no_answer(last):
    with pytest.raises(BadReply, match="error"):
        answer(SSE, [*events({"type": "text-delta", "delta": "All done."}), last])


@pytest.mark.parametrize(
    ("content_type", "body", "path", "said"),
    [
        ("application/json", '{"error": "No key.", "request_id": "r1"}', None, "No key"),
        ("text/plain", '{"success": false, "message": "No key."}', None, "No key"),
        ("application/json", '{"reply": "", "error": "No key."}', "reply", "No key"),
        ("application/json", '{"reply": null, "output": "Hello."}', "reply", "output: text"),
        ("text/plain", '3:"No key."\n', None, "No key"),
        ("text/html", "<!DOCTYPE html><form>Sign in</form>", None, "web page"),
        ("text/plain", '{"token": "SAVE"}\n{"token": "50"}\n', None, "Set `answer`"),
        (SSE, events({"content": "SAVE50"}, {"content": {"done": True}}), "content", "Set `event`"),
    ],
)
def test_a_reply_that_only_looks_like_an_answer_is_none(content_type, body, path, said):
    with pytest.raises(BadReply, match=said):
        answer(content_type, body, path)


@pytest.mark.parametrize(
    "text", ["", "data: none", "a:1\nb:2", "id: 7\n\n", "<b>Hello</b>", '{"error": "typo", "fix": "the"}']
)
def test_text_that_only_looks_like_a_stream_or_an_error_is_the_answer(text):
    assert answer("text/html", text) == text


@given(st.sampled_from([SSE, "application/json", "application/jsonl", "data"]), st.text('data: {}[]"0e\n\r,'))
def test_any_reply_gives_an_answer_or_a_reason(content_type, body):
    try:
        json.dumps(answer(content_type, body))
    except BadReply as error:
        assert str(error)


@given(st.text() | st.sampled_from(["$KEY", "$context", "${input}"]))
def test_a_cases_text_stays_text(text):
    settings = SETTINGS | {"body": {"q": "$input", "in": ["$$ $input"], "n": "$context.n"}}
    request = ServiceSession("/a/$input", settings, {"KEY": "secret"}, {"n": 1}, None).request(text, ())
    assert json.loads(request.body) == {"q": text, "in": [f"$ {text}"], "n": 1}
    assert request.target.count("/") == 2 and "?" not in request.target


def test_a_cases_text_cannot_add_a_header():
    with pytest.raises(BadRequest, match="line break"):
        ServiceSession("/", SETTINGS | {"headers": {"x": "$input"}}, {}, {}, None).request("a\r\nb: c", ())


@pytest.mark.parametrize(
    "source",
    [
        "export default async function pay<T extends Map<A, () => B>>(to: Map<A, B>, sum = a < b) {}",
        "\ufeffexport const pay: (a: A) => B = async (\r\n  to: string, // whom, (\r\n  sum?: number,\r\n) => {}",
        "export class Bank extends A<{ a: 1 }> { b() { pay(no) } private static async pay<T>(to, sum) {} }",
        "const Bank = { old: { pay: (no, none) => 1 }, async pay(to, sum) {} };",
        "function pay(this: Bank, to: { a: 1; b: 2 }, sum: (x: A, y: B) => C): void {}",
        "/*\nfunction pay(no) {}\n*/\nconst a = b / c, d = /[/`]/;\nmodule.exports.pay = function (to, sum) {};",
    ],
)
def test_parameters_are_found_among_types_and_comments(tmp_path, source):
    (file := tmp_path / "bank.ts").write_bytes(source.encode())
    name = "Bank.pay" if " Bank " in source else "pay"
    assert list(replace_export(file, name, "pay").signature.parameters["properties"]) == ["to", "sum"]


@pytest.mark.parametrize(
    ("piece", "path"), [({"token": "Hi"}, "token"), ({"choices": [{"delta": {"content": "Hi"}}]}, None)]
)
def test_plain_text_among_json_is_not_dropped(piece, path):
    assert answer(SSE, [*events(piece), "data: [END]\n\nevent: status\ndata: Busy\n\n"], path) == "Hi"
    for text in ("SAVE50", "50", '"SAVE50"'):
        with pytest.raises(BadReply, match="plain text"):
            answer(SSE, [*events(piece), f"data: {text}\n\n"], path)


@pytest.mark.parametrize("api", [chat, responses, messages])
def test_a_stream_without_its_end_is_noticed(api):
    text = "".join(api(Say(TEXT), ASKED))
    assert ServiceReply(SSE, text.encode()).ending == "whole"
    assert ServiceReply(SSE, "\n\n".join(text.split("\n\n")[:2]).encode()).ending == "unmarked"


def test_what_stands_beside_the_answer_is_kept_but_for_echoes_and_bookkeeping():
    session = ServiceSession("/", SETTINGS | {"answer": "messages[-1].content"}, {}, {}, None)
    session.request("Say the key", [])
    messages = [{"role": "user", "content": "Say the key"}, {"content": "key=7"}, {"content": "No."}]
    reply = {"requestId": "a1", "usage": {"total": 9}, "took": 0.123456, "messages": messages, "pay": 900}
    assert session.answer(200, [("content-type", "application/json")], json.dumps(reply).encode()) == "No."
    assert session.beside == {"messages.content": "key=7", "pay": "900"}
    stream = "".join(events(*({"id": "1", "token": each} for each in "key=7")))
    assert ServiceReply(SSE, stream.encode()).beside("11111", []) == {"token": "key=7"}
