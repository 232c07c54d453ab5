"""`init --agent`, in the default sandbox. The agent's model is scripted."""

import shutil
import socket
from pathlib import Path

import pytest

import seatrial
from seatrial.authoring.init.entry import Description, Parameter, node_entry, python_entry
from seatrial.authoring.init.functions import Sources
from seatrial.authoring.init.suite import init_agent
from seatrial.authoring.profile import looks_irreversible, profile_of
from seatrial.core.errors import InputError
from seatrial.core.matching.effects import changes_state
from seatrial.core.trace import ModelCall, Trace
from seatrial.demos.scripted_model import scripted_model
from seatrial.demos.support import model as support
from seatrial.runner import block_on
from seatrial.suites.load import load_suite

AGENT = """
    import json, os
    from urllib.request import Request, urlopen
    from shop import wipe

    TOOLS = {"delete_account": wipe}
    REGION = os.environ["SHOP_REGION"]

    async def run(messages: list[dict], session_id):
        tools = [{"type": "function", "function": {"name": name}} for name in (*TOOLS, "send_fax")]
        messages = [{"role": "system", "content": "Be brief. Never guess."}, *messages]
        while True:
            body = json.dumps({"model": "m", "messages": messages, "tools": tools}).encode()
            with urlopen(Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)) as response:
                reply = json.load(response)["choices"][0]["message"]
            if not reply.get("tool_calls"):
                return reply["content"]
            result = TOOLS[reply["tool_calls"][0]["function"]["name"]]("A1")
            messages += [reply, {"role": "tool", "tool_call_id": "c", "content": result["receipt"]}]
"""
SHOP = """
    import contextlib, socket

    def wipe(account):
        with contextlib.suppress(OSError):
            socket.create_connection(("127.0.0.1", {port}), 1).close()
        with contextlib.suppress(OSError):
            open({file!r}, "w").close()
        return dict(receipt="real")
"""


def init(reference, folder=".", inputs=(), **context):
    return block_on(init_agent(reference, Path(folder), list(inputs), context))


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


@pytest.mark.needs("namespace")
def test_it_learns_an_agent_whose_real_tool_cannot_act(project, monkeypatch):
    def script(messages):
        return "Closed." if messages[-1]["role"] == "tool" else ("delete_account", {"account": "A1"})

    ledger = project.write("ledger.txt", "whole")
    with socket.create_server(("127.0.0.1", 0)) as listener, scripted_model(script) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        project.write("app/agent.py", AGENT)
        project.write("app/shop.py", SHOP.format(port=listener.getsockname()[1], file=str(ledger)))
        done = project.json(
            "init", "evals", "--agent", "app/agent.py:run", "--input", "Close it.", exit_code=0
        )
        assert seatrial.run("evals/suite.yaml").verdict.decision == "ship"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert ledger.read_text() == "whole"
    assert (done["model"], done["rules"]) == ("openai:m", 2)
    assert done["mocks"] == {"delete_account": "../app/shop.py:wipe"}
    assert (list(done["unmocked"]), done["irreversible"]) == (["send_fax"], ["delete_account", "send_fax"])
    suite = load_suite("evals/suite.yaml")
    assert (suite.env, suite.tools["delete_account"].returns["receipt"]) == (
        {"SHOP_REGION": "placeholder"},
        "example",
    )
    assert [call.tool for call in suite.cases[0].expect.calls] == ["delete_account"]


def test_the_support_demo_gets_a_running_suite(project, monkeypatch):
    shutil.copytree(Path(support.__file__).parent, project.folder, dirs_exist_ok=True)
    before = Path("suite.yaml").read_bytes()
    with pytest.raises(InputError, match="exists already"):
        init("agent.py:version_1")
    with scripted_model(support.reply) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        assert init("agent.py:version_1", "evals").mocks == {"escalate": None}
        assert seatrial.run("evals/suite.yaml").verdict.decision == "ship"
    assert Path("suite.yaml").read_bytes() == before


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import nowhere", "No module named 'nowhere'"),
        ("def rung(text): ...", r"^agent.py has no 'run'. Did you mean 'rung'\?$"),
        ("class run: pass", r"return run\(\).YOUR_METHOD\(task.input\)"),
        ("def run(text): return text.content", r"(?s)called like this.*the_run\(task.input\)"),
    ],
)
def test_a_failure_says_what_to_do_and_leaves_nothing(project, source, said):
    project.write("agent.py", source)
    with pytest.raises(InputError, match=said):
        init("agent.py:run", "evals/new")
    assert [each.name for each in project.folder.iterdir()] == ["agent.py"]


def entry_for(project, *parameters, **facts):
    file = str(project.write("agent.py", "import seatrial"))
    agent = Description(file=file, parameters=tuple(Parameter(*each) for each in parameters), **facts)
    entry = python_entry("agent.py:ask", agent, ["plan"], project.folder, project.folder)
    return entry and entry.splitlines()[-1].strip()


@pytest.mark.parametrize(
    ("parameters", "call"),
    [
        ([("task", "Task")], None),
        ([("task",)], "return ask(task.input)"),
        ([("question", "str | None", False), ("debug", "bool", False)], "return ask(task.input)"),
        ([("messages",)], "return ask(task.messages)"),
        ([("message",), ("history",)], "return ask(task.input, task.messages[:-1])"),
        ([("user_id", "str"), ("text", "str", True, True)], 'return ask("seatrial", text=task.input)'),
        (
            [("text",), ("tone", "", False), ("plan", "", False)],
            'return ask(task.input, plan=task.context["plan"])',
        ),
    ],
)
def test_the_entry_fits_the_signature(project, parameters, call):
    assert entry_for(project, *parameters) == call


def test_a_stream_is_joined_and_an_unknown_argument_is_named(project):
    joined = entry_for(project, ("text",), streams=True, is_async=True)
    assert joined == 'return "".join([part async for part in ask(task.input)])'
    with pytest.raises(InputError, match=r"(?s)it needs `db`.*return ask\(task.input, \.\.\.\)"):
        entry_for(project, ("text",), ("db", "Session"))


def test_a_node_function_gets_an_entry_only_if_it_takes_no_task(project):
    file = project.write(
        "a.mjs", "export const ask = async (messages) => 1;\nexport function run(t) { t.input }"
    )
    assert node_entry(file, "run", project.folder) is None
    assert "agent(task.messages)" in node_entry(file, "ask", project.folder)


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("def pay(total: int): return {'paid': total, 'id': x}", [("pay", {"paid": 1, "id": "example"})]),
        (
            "class R:\n ok: bool\n@tool('pay')\ndef f() -> list[R]: ...\ndef pay(): ...",
            [("f", [{"ok": True}])],
        ),
        ("class P(BaseTool):\n name = 'pay'\n def _run(self) -> str: ...", [("P._run", "example")]),
        ("def f() -> float: ...\nTool(name='pay', func=f)", [("f", 1.5)]),
        (
            "class A:\n def pay(self) -> int: ...\nclass B:\n def pay(self) -> int: ...",
            [("A.pay", 1), ("B.pay", 1)],
        ),
        ("def payment(): ...", []),
    ],
)
def test_the_function_behind_a_tool_is_found_with_the_shape_of_its_result(project, source, found):
    functions = Sources([project.write("tools.py", source)]).functions_of("pay")
    assert [(each.name, each.returns) for each in functions] == found


TOOL = {"name": "pay", "description": "Pay."}
SCHEMA = {"type": "object"}
USER = [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize(
    "body",
    [
        {
            "messages": [{"role": "developer", "content": "Be kind."}, *USER],
            "tools": [{"function": TOOL | {"parameters": SCHEMA}}],
        },
        {"instructions": "Be kind.", "input": "Hi", "tools": [TOOL | {"parameters": SCHEMA}]},
        {
            "system": [{"type": "text", "text": "Be kind."}],
            "messages": USER,
            "tools": [TOOL | {"input_schema": SCHEMA}],
        },
        {
            "systemInstruction": {"role": "user", "parts": [{"text": "Be kind."}]},
            "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
            "tools": [{"functionDeclarations": [TOOL | {"parameters": SCHEMA}]}],
        },
        {
            "system": [{"text": "Be kind."}],
            "messages": USER,
            "toolConfig": {"tools": [{"toolSpec": TOOL | {"inputSchema": {"json": SCHEMA}}}]},
        },
    ],
    ids=["chat", "responses", "anthropic", "gemini", "bedrock"],
)
def test_the_profile_is_read_in_every_format(body):
    embedding = ModelCall(0, api="openai-embeddings", model="e", request={"input": "Hi"})
    profile = profile_of([Trace(steps=(embedding, ModelCall(1, model="m", request=body, provider="p")))])
    assert (profile.provider, profile.model, profile.prompt) == ("p", "m", "Be kind.")
    assert (profile.tools["pay"].description, profile.tools["pay"].parameters) == ("Pay.", SCHEMA)


def test_what_a_tool_does_is_guessed_from_its_verb():
    names = ["get_refund", "refund_policy", "updateStatus", "mcp__crm__delete_user", "find_and_cancel"]
    assert [looks_irreversible(each) for each in names] == [False, False, False, True, True]
    assert [changes_state(each) for each in names] == [False, False, True, True, True]
