"""Sandboxes that a suite names by import path. test_conformance.py runs one through the shared tests."""

import shutil
from pathlib import Path

import pytest

import seatrial
from seatrial.core.agent import Agent
from seatrial.core.errors import InputError, PlatformError
from tests.sandbox.helper import THIRD_PARTY, started

OWN = """
from seatrial.sandbox.plugin import Sandbox, Slot
value = 3
class Base:
    def __init__(self, config): pass
    async def start(self): pass
    async def open_slot(self): return self
    async def close(self): pass
class NoClose(Sandbox):
    start, open_slot = Base.start, Base.open_slot
class Blocking(Base):
    def start(self): pass
class Broken(Base):
    async def start(self): raise KeyError("planted")
"""


def write_suite(project, sandbox):
    shutil.copy(Path(__file__).with_name("third_party.py"), project.folder / "boxes.py")
    cases = "cases: [{id: hi, input: hi, expect: {contains: [hello]}}]"
    return project.write(
        "suite.yaml", f"name: boxes\nagent: {{command: [echo, hello]}}\nsandbox: {sandbox}\n{cases}\n"
    )


def test_a_suite_runs_in_it_and_records_its_name(project):
    evaluation = seatrial.run(write_suite(project, "boxes.py:SubprocessSandbox"))
    assert (evaluation.verdict.decision, evaluation.run.sandbox) == ("ship", "boxes.py:SubprocessSandbox")


def test_a_misspelt_built_in_is_found_when_the_suite_loads(project):
    with pytest.raises(InputError, match=r"suite.yaml:3.*Did you mean .namespace"):
        seatrial.load_suite(write_suite(project, "namespase"))


@pytest.mark.parametrize(
    ("reference", "settings", "message"),
    [
        ("no_such.module:Box", {}, "Cannot load the sandbox no_such.module:Box.*No module named 'no_such'"),
        ("own.py:Bsae", {}, "own.py has no 'Bsae'. Did you mean .Base"),
        ("own.py:value", {}, "Name a class"),
        ("own.py:NoClose", {}, "own.py:NoClose has no method `async def close`"),
        ("own.py:Blocking", {}, "no method `async def start`"),
        ("own.py:Base", {}, "a slot that has no `listener`"),
        ("own.py:Base", {"replaced": {"send": "agent.py:send"}}, "the real one would run"),
        ("own.py:Base", {"boundary": Path("/")}, "A worker never runs"),
    ],
)
async def test_an_unusable_class_is_refused(project, reference, settings, message):
    project.write("own.py", OWN)
    with pytest.raises(InputError, match=message):
        async with started(project.folder, kind=reference, **settings):
            pass


async def test_its_exceptions_are_platform_failures(project):
    project.write("own.py", OWN)
    with pytest.raises(PlatformError, match=r"(?s)own.py:Broken failed.*KeyError: 'planted'"):
        async with started(project.folder, kind="own.py:Broken"):
            pass
    agent = Agent(command=("/no/such/program",))
    async with started(project.folder, agent, kind=THIRD_PARTY) as box:
        result = await box.run()
    assert (result.ending, "FileNotFoundError" in result.log) == ("platform", True)
