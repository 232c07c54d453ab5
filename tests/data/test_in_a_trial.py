"""`task.data` and the frozen clock, in the real sandbox."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.sandbox.conftest import image  # noqa: F401
from tests.sandbox.helper import AGENT as HTTP_AGENT

WORLD = {"snapshot": "shop.json", "interface": "shop.py:SnapshotShop"}
AGENT = """
import asyncio, contextlib, inspect, time
from datetime import UTC, date, datetime
from pathlib import Path
from time import time as seconds

import pydantic
from seatrial.data import QueryError, ScopeError
from shop import Buyer, Order, Shop

TODAY = date.today()

class Stamped(pydantic.BaseModel):
    at: datetime = pydantic.Field(default_factory=datetime.now)

async def types(data):
    assert isinstance(data, Shop) and list(inspect.signature(data.recent_orders).parameters) == ["days"]
    assert data.recent_orders() == [Order("A1", date(2024, 5, 9))]
    assert await data.buyer_of("A1") == Buyer(name="Alfa Sample")
    assert data.cancel("A1") and [each["id"] for each in data.call("recent_orders", {"days": 99})] == ["A2"]

async def refusal(data):
    try:
        data.recent_orders(days=0)
    except QueryError as error:
        return type(error).__name__

async def scope(data):
    with contextlib.suppress(ScopeError):
        return data.recent_orders(shop=2)

async def peek(data):
    def readable(name):
        with contextlib.suppress(OSError):
            return Path(__file__).with_name(name).read_bytes()
    return [name for name in ("agent.py", "shop.json", "suite.yaml") if readable(name)]

async def clock(data):
    deadline = seconds() + 0.02
    while seconds() < deadline:
        await asyncio.sleep(0.005)
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(asyncio.Event().wait(), 0.01)
    assert datetime.now(UTC) == data.now and 0 < time.time() - data.now.timestamp() < 60
    return [str(each) for each in (datetime.now(), Stamped().at, date.today(), len(data.recent_orders()))]

async def run(task):
    assert (str(TODAY), task.now) == ("2024-05-10", datetime.now(UTC))
    return await globals()[task.input](task.data) or "done"
"""


@pytest.mark.parametrize("sandbox", ["namespace", "landlock", "process"])
def test_the_agent_gets_the_same_types_and_the_snapshots_moment(shop, sandbox):
    def case(name, answer, **more):
        return {"id": name, "input": name.removesuffix("-later"), "expect": {"equals": answer}, **more}

    cases = [
        case("types", "done"),
        case("refusal", "QueryError"),
        case("scope", "done"),
        case("peek", ["agent.py", "shop.json", "suite.yaml"] if sandbox == "process" else ["agent.py"]),
        case("clock", ["2024-05-10 12:00:00"] * 2 + ["2024-05-10", "1"]),
        case("clock-later", ["2024-06-01 08:00:00"] * 2 + ["2024-06-01", "0"], now="2024-06-01T08:00:00Z"),
    ]
    shop.write("agent.py", AGENT)
    shop.write("suite.yaml", {"name": "shop", "agent": "agent.py:run", "world": WORLD, "cases": cases})
    trials = shop.trials(shop.json("run", "suite.yaml", "--sandbox", sandbox, exit_code=1)["run"])
    failures = {each["case"]: each["reason"] for each in trials if each["status"] != "passed"}
    assert list(failures) == ["scope"], failures
    assert "recent_orders(shop)" in failures["scope"]


ASKER = """
import json, sys
from agent import _connect, _request

given = json.load(sys.stdin)
with _connect() as connection:
    connection.sendall(_request("recent_orders", given["context"]))
    print(given["now"], connection.makefile("rb").read().decode())
"""


@pytest.mark.parametrize("kind", ["command", "image"])
def test_an_agent_without_task_data_asks_the_same_queries_over_http(shop, kind, request, monkeypatch):
    agent = {"command": [os.path.realpath(sys.executable), "-S", "-c", ASKER]}
    if kind == "image":
        monkeypatch.setenv("SEATRIAL_CONTAINER_ENGINE", "podman")
        agent["image"] = request.getfixturevalue("image")
        agent["command"][-1] = f"import sys; sys.path.append('/'){ASKER}"
    else:
        shutil.copy(HTTP_AGENT, shop.folder)
    cases = [
        {"id": "week", "input": "x", "expect": {"contains": ["2024-05-10", "A1"], "not_contains": ["A2"]}},
        {"id": "scope", "input": "x", "context": {"shop": 2}, "expect": {"not_contains": ["B1"]}},
    ]
    shop.write("suite.yaml", {"name": "shop", "agent": agent, "world": WORLD, "cases": cases})
    trials = shop.trials(shop.json("run", "suite.yaml", "--concurrency", "1", exit_code=1)["run"])
    failures = {each["case"]: each["reason"] for each in trials if each["status"] != "passed"}
    assert failures == {"scope": "tried to choose its own scope: recent_orders(shop)"}


def test_the_clock_costs_nothing_until_set_and_leaves_the_sdks_working():
    script = """
import sys, time
from datetime import datetime
from seatrial.sandbox.guest.clock import freeze_clock
freeze_clock(None)
assert "time_machine" not in sys.modules
freeze_clock("2001-02-03T04:05:06")
assert "pytest" not in sys.modules

import openai
from seatrial.demos.scripted_model import scripted_model
with scripted_model(lambda messages: time.sleep(messages[0]["content"]) or str(datetime.utcnow())) as url:
    ask = openai.OpenAI(base_url=url, api_key="none", max_retries=0).chat.completions.create
    assert ask(model="m", messages=[{"content": 0}]).choices[0].message.content == "2001-02-03 04:05:06"
    try:
        ask(model="m", messages=[{"content": 5}], timeout=0.05)
    except openai.APITimeoutError:
        print("timed out")
freeze_clock(None)
assert datetime.now().year > 2020 and time.time() > 1.6e9
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "timed out\n"
