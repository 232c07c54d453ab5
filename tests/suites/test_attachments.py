"""Cases with images, PDFs and an object as input. The models are scripted."""

import base64
import sys

import pytest
from anthropic.types import MessageParam
from botocore.session import get_session
from botocore.validate import validate_parameters
from google.genai.types import Content
from openai.types.chat import ChatCompletionUserMessageParam
from openai.types.responses import ResponseInputMessageContentListParam
from pydantic import TypeAdapter

import seatrial
from seatrial import InputError
from seatrial.core.service_requests import ServiceSession
from seatrial.core.trace import ModelCall, Trace
from seatrial.demos.scripted_model import scripted_model
from seatrial.providers.base import Prompt
from seatrial.providers.builtin.anthropic import Anthropic
from seatrial.providers.builtin.bedrock.converse import converse_request
from seatrial.providers.builtin.gemini.composing import content_request
from seatrial.providers.builtin.openai import OpenAI
from seatrial.providers.builtin.openai.composing import chat_body, responses_body
from seatrial.scoring.judge.evidence import gather
from seatrial.suites.digests import describe_cases
from seatrial.suites.load import parse_suite
from seatrial.suites.untrusted import untrusted_errors
from tests.scoring.scripted_judge import ANSWER, court

PNG, PDF = b"\x89PNG\r\n\x1a\n" + bytes(range(256)), b"%PDF-1.4\n\xff\x00"
PNG64, PDF64 = (base64.b64encode(each).decode() for each in (PNG, PDF))
URLS = (f"data:image/png;base64,{PNG64}", f"data:application/pdf;base64,{PDF64}")
SEEN = f"E17 photo.png image/png {PNG64} bill.pdf application/pdf {PDF64} 3"
CASE = {
    "id": "a",
    "input": {"employee": "E17"},
    "attachments": ["scans/photo.png", "scans/bill.pdf"],
    "expect": {"equals": SEEN},
}


@pytest.fixture(autouse=True)
def scans(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    (folder := project.folder / "scans").mkdir()
    (folder / "photo.png").write_bytes(PNG)
    (folder / "bill.pdf").write_bytes(PDF)
    return folder


def suite_of(*cases, **keys):
    return parse_suite({"name": "s", "cases": list(cases or [CASE]), **keys})


def digest_of(case):
    suite = suite_of(case)
    return describe_cases(suite, suite.cases)[0].digest


DESCRIBE = """
import base64, json, os, sys

def describe(given, attachments, messages):
    words = [each[key] for each in attachments for key in ("name", "media_type", "data")]
    return " ".join([given["employee"], *words, str(len(messages[0]["content"]))])

def run(task):
    assert all(open(each.save(), "rb").read() == base64.b64decode(each.data) for each in task.attachments)
    return describe(task.input, map(vars, task.attachments), task.messages)

if sys.argv[1:] == ["command"]:
    task = json.load(sys.stdin)
    print(describe(task["input"], task["attachments"], task["messages"]))
if sys.argv[1:] == ["serve"]:
    from http.server import BaseHTTPRequestHandler, HTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(describe(sent, sent["files"], sent["messages"]).encode())

    HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
IN_NODE = """
export const run = ({ input, attachments, messages }) => [
  input.employee,
  ...attachments.flatMap((each) => [each.name, each.media_type, each.content.toString("base64")]),
  messages[0].content.length,
].join(" ");
"""
BODY = {"employee": "${input.employee}", "files": "$attachments", "messages": "$messages"}


@pytest.mark.parametrize(
    "agent",
    [
        "agent.py:run",
        {"command": [sys.executable, "agent.py", "command"]},
        pytest.param(
            {"serve": [sys.executable, "agent.py", "serve"], "body": BODY},
            marks=pytest.mark.needs("namespace"),
        ),
        pytest.param("agent.mjs:run", marks=pytest.mark.needs("node")),
    ],
    ids=["python", "command", "serve", "node"],
)
def test_each_kind_of_agent_gets_them(project, agent):
    project.write("agent.py", DESCRIBE)
    project.write("agent.mjs", IN_NODE)
    row = seatrial.run(suite_of(agent=agent)).rows()[0]
    assert (row["output"], row["input"]) == (SEEN, {"employee": "E17"}), row["reason"]


def test_a_model_keeps_them_through_a_conversation(monkeypatch):
    asked = []
    with scripted_model(lambda messages: asked.append(messages) or "Filed.") as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        case = CASE | {"turns": [{"user": "Thanks"}], "expect": {"contains": "Filed"}}
        suite = suite_of(case, agent={"model": "openai:gpt-4o-mini"})
        assert seatrial.run(suite).results[0].status == "passed"
        monkeypatch.setattr(OpenAI, "composes_pdfs", False)
        with pytest.raises(InputError, match="does not send PDFs"):
            seatrial.run(suite)
    parts = [
        {"type": "text", "text": '{"employee":"E17"}'},
        {"type": "image_url", "image_url": {"url": URLS[0]}},
        {"type": "file", "file": {"filename": "bill.pdf", "file_data": URLS[1]}},
    ]
    assert [each[0]["content"] for each in asked] == [parts, parts]


def test_each_request_fits_its_providers_sdk_and_shows_a_judge_the_same_files():
    case = suite_of().cases[0]
    prompt = Prompt("m", case.messages_sent)
    chat, responses, claude = (
        chat_body(prompt, ()),
        responses_body(prompt),
        Anthropic("anthropic", {}).compose(prompt).body,
    )
    gemini, converse = content_request(prompt), converse_request(prompt)

    for kind, message in ((ChatCompletionUserMessageParam, chat), (MessageParam, claude)):
        adapter = TypeAdapter(kind)
        assert len(list(adapter.validate_python(message["messages"][0])["content"])) == 3
    TypeAdapter(ResponseInputMessageContentListParam).validate_python(responses["input"][0]["content"])
    assert [each.inline_data.data for each in Content(**gemini["contents"][0]).parts[1:]] == [PNG, PDF]
    shape = get_session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape
    validate_parameters(converse | {"modelId": "m"}, shape)

    plain = suite_of(CASE | {"attachments": []}).cases[0]
    for request in (chat, responses, claude, gemini, converse):
        trace = Trace(
            ANSWER, steps=(ModelCall(turn=0, at_ms=0, api="any", model="m", request=request, status=200),)
        )
        for evidence in (gather(plain, trace, 1000), gather(case, trace, 1000)):
            assert (evidence.images, evidence.missing) == (URLS, "")


async def test_a_judge_is_shown_them_even_if_the_agent_asked_no_model():
    case = suite_of(CASE | {"expect": {"criteria": "Is kind."}}, judge={"models": ["openai:one"]}).cases[0]
    async with court(one=[5]) as judges:
        trial = await judges.score(Trace(ANSWER), case, votes=1)
    parts = judges.asked[0].body["messages"][-1]["content"]
    assert trial.result.status == "passed"
    assert (parts[2]["image_url"]["url"], parts[5]["file"]["file_data"]) == URLS
    assert all(word in parts[0]["text"] for word in ("E17", "[image 1]", "[document 2]"))


def test_a_service_gets_them_or_is_refused():
    case, settings = suite_of().cases[0], {"session": None, "headers": {}}

    def body(template):
        session = ServiceSession("/", settings | {"body": template}, {}, {}, None)
        return session.request(case.input, case.messages_sent, [{"name": "x"}]).body.decode()

    assert body(None) == '{"message": {"employee": "E17"}, "attachments": [{"name": "x"}]}'
    assert f'{{"type": "file", "mediaType": "image/png", "url": "{URLS[0]}"}}' in body("$ui_messages")
    with pytest.raises(InputError, match="leaves them out"):
        seatrial.run(suite_of(agent={"serve": ["true"], "body": {"q": "$input"}}))


def test_the_digest_follows_their_content_and_names_and_not_their_folder(project, scans):
    before = digest_of(CASE)
    inline = [{"name": "photo.png", "data": f"{PNG64[:10]}\n{PNG64[10:]}"}, scans / "bill.pdf"]
    assert digest_of(CASE | {"attachments": inline}) == before
    project.write(
        "cases.csv", f"id,input.employee,attachments,equals\na,E17,scans/photo.png; scans/bill.pdf,{SEEN}\n"
    )
    assert digest_of("cases.csv") == before
    renamed = digest_of(
        CASE | {"attachments": [{"file": "scans/photo.png", "name": "x.png"}, "scans/bill.pdf"]}
    )
    other_input = digest_of(CASE | {"input": {"employee": "E18"}})
    (scans / "bill.pdf").write_bytes(PDF + b"!")
    assert len({before, renamed, other_input, digest_of(CASE)}) == 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"attachments": ["scans/foto.png"]}, "suite.yaml:1: .*attachments.0.: There is no file.*photo.png"),
        ({"attachments": ["suite.yaml"]}, "is not a PNG, JPEG, GIF or WebP image, or a PDF"),
        ({"attachments": ["scans/big.pdf"]}, "may total 10 MB"),
        ({"attachments": ["scans/bill.pdf"] * 2}, "Two attachments are called"),
        ({"attachments": [{"name": "a.png", "data": URLS[0]}]}, "not base64"),
        ({"attachments": [{"name": "../a.png", "data": PNG64}]}, "not a file's name"),
        ({"input": [{"role": "system", "content": "x"}]}, "come with a user's message"),
        ({"input": {}}, "The object is empty"),
    ],
)
def test_a_bad_attachment_is_refused(project, scans, keys, message):
    with (scans / "big.pdf").open("wb") as file:
        file.truncate(10 * 2**20 + 1)
    with pytest.raises(InputError, match=message):
        seatrial.load_suite(project.write("suite.yaml", {"name": "s", "cases": [CASE | keys]}))


def test_a_dataset_holds_them_and_an_untrusted_editor_cannot_name_a_file(project, scans):
    from seatrial.authoring import datasets

    path, loaded = project.write("suite.yaml", {"name": "s", "cases": [CASE]}), suite_of().cases
    with seatrial.open_store() as store:
        datasets.publish(store, datasets.Publication("claims"), datasets.cases_in(store, path), "team")
        datasets.pull(store, "claims@1", project.folder / "pulled.yaml")
    for file in scans.iterdir():
        file.unlink()
    for entry in ({"dataset": "claims@1"}, "pulled.yaml"):
        assert (
            seatrial.load_suite(project.write("other.yaml", {"name": "s", "cases": [entry]})).cases == loaded
        )
    assert not untrusted_errors(loaded[0])
    assert untrusted_errors(seatrial.Case(**CASE))[0].place == ("attachments", 0, "file")
