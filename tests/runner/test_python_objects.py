"""Suites made of Python objects. This file holds cases, so its functions are copied into the sandbox."""

import functools
import json
import os
import sqlite3
import subprocess
import sys
import threading
from html.parser import HTMLParser

import pydantic
import pytest

import seatrial
from seatrial import Case, InputError
from seatrial.demos.scripted_model import scripted_model
from seatrial.suites.function_digests import reach_of
from seatrial.suites.load import parse_suite

KEY = "sk-test4f9Qz81LmNp0Rs7TuVwXyZ12"


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def run(agent, cases=None, options=None, **keys):
    cases = cases or [Case("a", "hello", {"contains": "hello"})]
    return seatrial.run({"name": "s", "agent": agent, "cases": cases, **keys}, **options or {})


def test_a_case_is_validated_as_yaml_is():
    written = {"id": "a", "input": "x", "expect": {"contains": "y", "calls": ["f"]}, "tags": "t"}
    case = Case(**written)
    assert isinstance(case, Case)
    assert (
        case.expect
        == parse_suite({"name": "s", "tools": {"f": {"returns": 1}}, "cases": [written]}).cases[0].expect
    )
    for checks in ({"contain": "y"}, {"regex": "("}, {"max_steps": -1}):
        with pytest.raises(InputError) as from_python:
            Case("a", "x", checks)
        with pytest.raises(InputError) as from_data:
            parse_suite({"name": "s", "cases": [written | {"expect": checks}]})
        assert str(from_data.value) == f"cases[0].{from_python.value}"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_functions_are_the_agent_its_tools_and_its_scorers():
    asked, markup = [], "<script>alert(1)</script>"

    def look_up(order: str, world):
        asked.append(order)
        return {"status": "shipped"}

    def delete_account(name):
        return "deleted"

    table_of_tools = {"wipe": lambda: None, "other": lambda: 1}

    @functools.cache
    def greeting():
        return "Hi"

    async def agent(task):
        if task.input == "delete":
            delete_account("ann")
        if task.input == "wipe":
            table_of_tools["wipe"]()
        return f"{greeting()} {look_up(task.input)['status']} {markup}"

    def longer_than(length):
        return lambda case, trace: isinstance(case, Case) and len(trace.text) > length

    cases = [
        Case("fine", "A1", {"calls": [{"tool": "look_up", "args": {"order": "A1"}}]}, tags=["<b>"]),
        Case("short", "A2", {"scorers": [longer_than(1), longer_than(1000)]}),
        {"id": "unsafe", "input": "delete"},
        {"id": "lambda", "input": "wipe"},
    ]
    checks = {"contains": "Hi shipped", "forbidden_calls": ["delete_account", "wipe"]}
    evaluation = run(
        agent, cases, tools=[look_up], expect=checks, world={"tables": {"orders": {"rows": [{"id": 1}]}}}
    )
    rows = evaluation.rows()
    assert [row["status"] for row in rows] == ["passed", "failed", "failed", "failed"], rows
    assert rows[0].items() >= {"input": "A1", "output": f"Hi shipped {markup}", "tags": ["<b>"]}.items()
    assert rows[1]["reason"] == "lambda gave False"
    assert [each.violations for each in evaluation.results[2:]] == [
        ("forbidden_calls[delete_account]",),
        ("forbidden_calls[wipe]",),
    ]
    assert sorted(asked) == ["A1", "A2", "delete", "wipe"]
    page = Page(seatrial.gate(evaluation.run.id)._repr_html_())
    assert not page.tags & {"script", "b"}
    assert f"Hi shipped {markup}" in page.texts
    assert page.texts.index("short") < page.texts.index("fine")


def test_a_mock_takes_the_place_of_the_function_that_has_its_name():
    def pay(amount):
        return "real"

    def wipe(name):
        return "real"

    def find(task, order):
        return task.tools.call("find", {"id": order})

    def agent(task):
        return [pay(3), wipe("ann"), find(task, "A1")]

    tools = {"pay": {"returns": "paid"}, "wipe": lambda name: f"kept {name}", "find": {"returns": "lost"}}
    checks = {"calls": [{"tool": "pay", "args": {"amount": 3}}, {"tool": "find", "args": {"id": "A1"}}]}
    [row] = run(agent, [Case("a", "x", checks)], tools=tools).rows()
    assert (row["status"], row["output"]) == ("passed", ["paid", "kept ann", "lost"])
    with pytest.raises(InputError, match=r"Expected a function.*def run\(task\)"):
        run(object())


def test_an_agent_that_holds_what_it_must_not_have_is_refused(monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", token := "zq81Lm4f9Np0Rs7Tu")
    cases, lock = [Case("a", "x", {"contains": "y"})], threading.Lock()
    as_data = [{"id": "a", "input": "x", "expect": {"equals": 1}}]
    settings = {"auth": f"Bearer {token}"}

    def helper():
        return cases

    for agent, message in [
        (lambda task: helper(), "lambda -> helper -> cases shows what is expected"),
        (lambda task: as_data, "as_data shows what is expected"),
        (lambda task: settings, "settings holds a real key"),
        (lambda task: KEY, "KEY holds a real key"),
        (lambda task: lock, "lock cannot be copied"),
    ]:
        with pytest.raises(InputError, match=message) as refusal:
            run(agent)
        assert token not in str(refusal.value) and KEY not in str(refusal.value)


def test_a_model_class_does_not_bring_the_variables_around_it():
    cases = [Case("a", "hello", {"contains": "hello"})]

    class Bot(pydantic.BaseModel):
        def answer(self, task, ending):
            return task.input + ending

    assert run(functools.partial(Bot().answer, ending="!"), cases).rows()[0]["output"] == "hello!"


def test_a_function_without_source_is_refused_if_a_check_names_it():
    names = {}
    exec("def wipe(): pass\ndef agent(task): return wipe()", names)
    with pytest.raises(InputError, match="Calls of wipe cannot be recorded"):
        run(names["agent"], expect={"forbidden_calls": ["wipe"]})


def test_a_mock_that_would_open_the_real_database_is_refused(project):
    with sqlite3.connect("shop.db") as db:
        db.execute("create table orders (id integer primary key)")
    db.close()

    def clear():
        sqlite3.connect("shop.db").execute("delete from orders")

    with pytest.raises(InputError, match="could write to the real database"):
        run(lambda task: "hello", tools=[clear], world={"database": "shop.db"})


@pytest.mark.needs("namespace")
def test_a_script_keeps_its_source_memory_and_keys_from_its_agent(project):
    project.write("helpers.py", "def shout(text):\n    return text.upper()\n")
    project.write("notes.ipynb", "{}")
    project.write("more_cases.py", "CASES = [{'input': 'x', 'expect': {'contains': 'y'}}]\n")
    project.write(
        "evaluate.py",
        """
        import json, sys
        from os import environ
        import openai, seatrial
        from helpers import shout

        UNUSED, client = "the answer", openai.OpenAI()

        def readable(name):
            try:
                return bool(open(name).read())
            except OSError:
                return False

        def agent(task):
            reply = client.chat.completions.create(model="gpt-4o-mini", messages=task.messages)
            return {
                "said": shout(reply.choices[0].message.content),
                "files": list(filter(readable, ["evaluate.py", "notes.ipynb", "more_cases.py", "helpers.py"])),
                "memory": "UNUSED" in globals() or hasattr(sys.modules["__main__"], "UNUSED"),
                "keys": [len(client.api_key), len(environ["OPENAI_API_KEY"])],
            }

        cases = [seatrial.Case("a", "x", {"must_complete": True})]
        print(json.dumps(seatrial.run({"name": "s", "agent": agent, "cases": cases}).rows()[0]))
        """,
    )
    with scripted_model(lambda messages: "hi") as url:
        env = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": KEY}
        row = json.loads(subprocess.check_output([sys.executable, "evaluate.py"], env=env))
    assert row["model_calls"] == 1, row
    assert len(KEY) not in row["output"].pop("keys")
    assert row["output"] == {"said": "HI", "files": ["helpers.py"], "memory": False}


def test_no_old_trial_stands_for_a_redefined_function():
    word, least, status = "hello", 1, "shipped"

    def reused():
        def look_up():
            return status

        cases = [Case("a", "x", {"scorers": [lambda case, trace: len(trace.text) > least]})]
        return run(lambda task: word, cases, {"incremental": True}, tools=[look_up]).run.reused

    assert [reused(), reused()] == [0, 1]
    word = "goodbye"
    assert reused() == 0
    least = 2
    assert reused() == 0
    status = "lost"
    assert reused() == 0


DEFINITIONS = """
import dataclasses, enum, functools, re, sqlite3, pydantic

class Tone(enum.Enum):
    WARM = 1

class Reply(pydantic.BaseModel):
    text: str = "none"

@dataclasses.dataclass
class Rule:
    words: set
    @property
    def first(self):
        return min(self.words)

RULE, PATTERN, DB = Rule({"a", "b", "c", "d"}), re.compile("x+"), sqlite3.connect(":memory:")

@functools.cache
def depth(n=3):
    return n and depth(n - 1)

def scorer(case, trace, *, scale=1.5):
    return RULE.first, PATTERN, DB, Tone.WARM, Reply(), depth(), functools.partial(max, 7)
"""


def digest_of(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    before = reach_of(names["scorer"]).digest
    names["scorer"](None, None)
    assert reach_of(names["scorer"]).digest == before
    return before


def test_a_digest_follows_each_edit_and_nothing_else():
    edits = [
        *(("WARM = 1", "WARM = 2"), ('"none"', '"some"'), ("text: str", "text: bytes"), ("min(", "max(")),
        *(('"d"', '"e"'), ("x+", "y+"), ("n=3", "n=4"), ("n - 1", "n // 2"), ("1.5", "2.5"), ("7", "8")),
    ]
    original = digest_of(DEFINITIONS)
    assert len({original, *(digest_of(DEFINITIONS.replace(*each)) for each in edits)}) == len(edits) + 1
    assert digest_of(f"# A comment\n\nUNUSED = 1\n{DEFINITIONS}") == original
    show = "from seatrial.suites.function_digests import reach_of; print(reach_of(scorer).digest)"
    assert subprocess.check_output([sys.executable, "-c", DEFINITIONS + show], text=True).strip() == original
