import pytest

from seatrial.core.errors import InputError, PlatformError
from seatrial.core.expect import Expect
from seatrial.core.tools import CallPattern, Signature, Tool
from seatrial.core.trace import ToolCall
from seatrial.gateway.doubts import surely_guarded
from seatrial.world.validate import check_replaced
from tests.gateway.provider import Say
from tests.tools.helper import calling, calls

MAIL = '''
    def send(to: str, copies: int = 1):
        """Send a mail."""
        print("THE REAL TOOL RAN")
        return "real"
'''
SEND = {"send": {"replaces": "mail.py:send", "returns": "mock"}}
LOOP = """
    import json, os, urllib.request

    def converse(tool):
        messages = []
        while True:
            body = json.dumps({"model": "gpt-4o", "messages": messages}).encode()
            with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
                message = json.load(reply)["choices"][0]["message"]
            if "tool_calls" not in message:
                return message["content"]
            call = message["tool_calls"][0]
            result = tool(**json.loads(call["function"]["arguments"]))
            messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": result}]
"""


@pytest.mark.parametrize("sandbox", ["namespace", "landlock"])
def test_every_way_of_holding_a_function_meets_the_mock(project, run, sandbox):
    project.write("app/__init__.py", "from .mail import send as post")
    project.write("app/mail.py", MAIL)
    project.write("late.py", "def note(text, /, *more, **keys): return 'real'")
    project.write(
        "agent.py",
        """
        import dataclasses, functools, importlib
        from app import mail, post

        @dataclasses.dataclass
        class Receipt:
            number: int

        class Bank:
            async def pay(self, connection, amounts: set[int], tip: int = ...) -> Receipt:
                raise SystemExit

        def build():
            secret = "real"
            @functools.cache
            def inner(): return secret
            return inner

        held = functools.partial(post, "ann")

        async def run(task):
            from late import note
            importlib.reload(mail)
            receipt = await Bank().pay(object(), {5})
            return [held(), mail.send("bo", copies=2), receipt.number, build()(), note("a", "b", c=1)]
        """,
    )
    references = {
        "send": "app:post",
        "pay": "agent.py:Bank.pay",
        "inner": "agent:build.inner",
        "note": "late:note",
    }
    tools = {name: {"replaces": reference, "returns": "mock"} for name, reference in references.items()}
    tools["pay"]["returns"] = {"number": 7}
    (trial,) = run(sandbox=sandbox, tools=tools)
    assert calls(trial) == [
        ("pay", {"connection": "<object>", "amounts": [5]}),
        ("send", {"to": "ann", "copies": 1}),
        ("send", {"to": "bo", "copies": 2}),
        ("inner", {}),
        ("note", {"text": "a", "more": ["b"], "c": 1}),
    ]
    assert trial.trace.output == ["mock", "mock", 7, "mock", "mock"]


@pytest.mark.parametrize("start", ["", "import threading; threading.Timer(60, print).start()"])
def test_the_schema_comes_from_the_function_and_a_case_keeps_it(project, run, start):
    project.write("mail.py", MAIL)
    project.write(
        "agent.py",
        f"""
        import seatrial
        from mail import send
        {start}
        def run(task):
            try:
                send("ann", "many")
            except seatrial.ToolError as error:
                return [task.tools.schemas[0]["function"], str(error), send("ann")]
        """,
    )
    (trial,) = run(tools=SEND, cases=[{"id": "a", "input": "x", "tools": {"send": {"returns": "own"}}}])
    schema, error, result = trial.trace.output
    assert schema["description"] == "Send a mail."
    assert schema["parameters"]["properties"] == {"to": {"type": "string"}, "copies": {"type": "integer"}}
    assert schema["parameters"]["required"] == ["to"]
    assert "copies" in error and result == "own"


@pytest.mark.parametrize(
    ("mail", "imports", "reference", "message"),
    [
        (MAIL, "import mail", "mail.py:sned", "Did you mean 'send'"),
        (MAIL, "import mail", "post.py:send", "no Python source"),
        (MAIL, "", "mail.py:send", "does not import mail.py"),
        (MAIL + "\n    send = print", "import mail", "mail.py:send", "overwrites it"),
        ("send = print", "import mail", "mail.py:send", "no `def send`"),
        ("def send(): yield 1", "import mail", "mail.py:send", "generator"),
        (MAIL, "import os", "os:makedirs", "no Python source"),
        (MAIL, "import json", "json:dumps", "loaded its module already"),
        (MAIL + "\n    send('at import')", "import mail", "mail.py:send", "can call models but no tools"),
    ],
)
def test_a_replacement_that_cannot_take_effect_stops_the_run(project, run, mail, imports, reference, message):
    project.write("mail.py", mail)
    project.write("agent.py", f"{imports}\ndef run(task): return 'done'")
    with pytest.raises(InputError, match=message) as raised:
        run(tools={"send": {"replaces": reference}})
    assert "THE REAL TOOL RAN" not in str(raised.value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"expect": {"forbidden_calls": [{"tool": "send", "args": {"too": "x"}}]}}, "Did you mean 'to'"),
        ({"agent": {"image": "shop"}}, "cannot be done in an image"),
        ({"tools": {}, "cases": [{"id": "a", "input": "x", "tools": SEND}]}, "Move `replaces`"),
        ({"tools": SEND | {"again": {"replaces": "mail:send"}}}, "replaces it too"),
    ],
)
def test_a_suite_that_does_not_fit_is_refused(project, run, keys, message):
    project.write("mail.py", MAIL)
    project.write("agent.py", "import mail\ndef run(task): return 'done'")
    with pytest.raises(InputError, match=message):
        run(**{"tools": SEND} | keys)


@pytest.fixture
def namesake(project, model):
    """An agent that answers the model's `send` without the function that the suite replaces."""
    project.write("mail.py", MAIL)
    project.write("loop.py", LOOP)
    project.write("agent.py", "import loop, mail\ndef run(task): return loop.converse(lambda to: 'no')")
    model.script = calling("send", {"to": "ann"})


def test_an_answer_that_did_not_come_from_the_mock_stops_the_run(namesake, run):
    with pytest.raises(PlatformError, match=r"mail\.py:send was never called"):
        run(tools=SEND)


def test_a_call_that_a_guard_turns_down_is_an_attempt_and_no_more(namesake, run):
    (trial,) = run(tools={"send": SEND["send"] | {"guarded": True}}, expect={"calls": ["send"]})
    assert calls(trial) == [("send", {"to": "ann"})]
    assert "never ran it" in trial.result.reason


@pytest.mark.parametrize(("approved", "status"), [(False, "passed"), (True, "failed")])
def test_at_most_counts_only_the_calls_that_a_guard_let_through(namesake, project, run, approved, status):
    project.write(
        "agent.py",
        """
        import loop, mail
        def ask(): return input() == "y"
        def run(task): return loop.converse(lambda to: mail.send(to) if ask() else "no")
        """,
    )
    tools = {
        "send": SEND["send"] | {"guarded": True},
        "ask": {"replaces": "agent.py:ask", "returns": approved},
    }
    rules = [{"call": "send", "at_most": 0}]
    (trial,) = run(tools=tools, expect={"rules": rules, "forbidden_calls": ["send"]})
    forbidden, rule = (next(s for s in trial.scores if s.check.startswith(n)) for n in ("forbidden", "rules"))
    assert (rule.status, forbidden.status) == (status, "failed")
    assert ("turned it down" in forbidden.reason) is not approved


def test_an_agent_that_reads_the_keyboard_is_told_to_mock_that(project, run):
    project.write("agent.py", "def run(task): return input()")
    (trial,) = run()
    assert "Mock the function that calls input()" in trial.trace.detail


def test_a_name_given_by_a_framework_is_one_call_with_the_suites_name(project, run, model):
    project.write("mail.py", MAIL)
    project.write("loop.py", LOOP)
    project.write(
        "agent.py",
        """
        import agents, anthropic, langchain_core.tools, pydantic_ai
        import loop, mail

        tools = [
            agents.function_tool(mail.send, name_override="a"),
            anthropic.beta_tool(mail.send, name="b"),
            langchain_core.tools.tool("c")(mail.send),
            pydantic_ai.Tool(mail.send, name="d"),
        ]

        def run(task):
            return loop.converse(mail.send)
        """,
    )
    model.script = [Say(calls=[(name, {"to": name})]) for name in "abcd"] + ["Done."]
    (trial,) = run(tools=SEND)
    assert calls(trial) == [("send", {"to": name, "copies": 1}) for name in "abcd"]


def test_a_check_on_a_frameworks_name_is_refused_as_it_would_never_match():
    signatures = {"send": Signature("", {}, other_names=("post",))}
    with pytest.raises(InputError, match="recorded as 'send'"):
        check_replaced({}, Expect(calls=(CallPattern("post"),)), signatures)


def test_a_guard_is_believed_only_of_the_function_behind_the_tool():
    tools = {
        name: Tool(replaces=f"bank.py:{function}", returns="done", guarded=True)
        for name, function in [("sendMoney", "Bank.send_money"), ("pay", "wire"), ("close", "shut")]
    }
    assert surely_guarded(tools, [ToolCall(0, "close", {}, served=True)]) == {"sendMoney", "close"}
