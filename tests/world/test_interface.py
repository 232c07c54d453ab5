import pytest

from seatrial.core.errors import InputError
from seatrial.core.trace import ModelCall, RequestedCall, Trace
from tests.world.helper import view_of

NOTES = '''
    from seatrial.data import DataInterface, FromSnapshot, Scope, action, query

    class Notes(DataInterface):
        org_id: Scope[str]

        @query
        def read(self, id: str) -> str:
            """Read a note."""

        @action
        def erase(self, id: str) -> None:
            """Erase a note."""

    class Live(Notes):
        def read(self, id: str) -> str: raise NotImplementedError
        def erase(self, id: str) -> None: raise NotImplementedError
        def aggregate(self): return {"notes": [{"id": "n1", "text": "Hello."}]}

    class Frozen(Notes, FromSnapshot):
        def read(self, id: str) -> str: return self.tables["notes"][id]["text"]
        def erase(self, id: str) -> None: self.tables["notes"].delete(id)
'''
AGENT = """
    from seatrial import ToolError

    def run(task):
        if task.input == "snoop":
            try:
                task.tools.call("read", {"id": "n1", "orgId": "other"})
            except ToolError:
                pass
        text = task.data.read("n1")
        if task.input == "erase":
            task.data.erase("n1")
        return f"{task.now.year} {text}"
"""
WORLD = {"snapshot": "notes.json", "interface": "notes.py:Frozen"}
SUITE = """
    name: notes
    agent: agent.py:run
    world: {snapshot: notes.json, interface: notes.py:Frozen}
    expect: {contains: [2020 Hello]}
    cases:
      - {id: erase, input: erase, expect: {state: {}}}
      - {id: snoop, input: snoop}
      - id: needle
        input: read
        expect: {needles: [{table: notes, row: n1, field: text, text: Gate 4711., answer: [4711], depth: 1}]}
      - {id: clean, input: read, expect: {not_contains: [4711], state: {}}}
"""


@pytest.fixture
def captured(project):
    project.write("notes.py", NOTES)
    flags = ("--scope", "org_id=acme", "--at", "2020-02-02T00:00:00Z", "--out", "notes.json")
    project.seatrial("snapshot", "capture", "notes.py:Live", *flags, exit_code=0)
    return project


def test_queries_see_a_private_frozen_world_and_keep_their_scope(captured):
    captured.write("agent.py", AGENT)
    run = captured.json("run", captured.write("suite.yaml", SUITE), "--concurrency", 1, exit_code=1)["run"]
    assert {trial["case"]: (trial["status"], trial["reason"]) for trial in captured.trials(run)} == {
        "erase": ("failed", "side effect: notes[n1] was removed"),
        "snoop": ("failed", "tried to choose its own scope: read(orgId)"),
        "needle": ("passed", ""),
        "clean": ("passed", ""),
    }


async def test_a_case_brings_its_own_snapshot_and_a_mere_request_is_a_scope_attempt(captured):
    world = {"interface": "notes.py:Frozen"}
    view = view_of(captured.folder, {"world": {"snapshot": "notes.json"}}, world=world)
    asked = ModelCall(0, requested=(RequestedCall("1", "read", {"id": "n1", "org_id": "other"}),))
    assert (await view.record_end_state(Trace(steps=(asked,)))).world.scope_attempts == ("read(org_id)",)
    with pytest.raises(InputError, match="no `snapshot`"):
        view_of(captured.folder, world=world)


@pytest.mark.parametrize(
    ("name", "attempts"),
    [("mcp__notes__read", ("read(org_id)",)), ("functions.Read", ("read(org_id)",)), ("reread", ())],
)
async def test_a_scope_attempt_counts_under_a_frameworks_name_for_the_query(captured, name, attempts):
    view = view_of(captured.folder, world=WORLD)
    asked = ModelCall(0, requested=(RequestedCall("1", name, {"id": "n1", "org_id": "other"}),))
    assert (await view.record_end_state(Trace(steps=(asked,)))).world.scope_attempts == attempts


def test_a_misspelt_query_cannot_be_forbidden(captured):
    with pytest.raises(InputError, match="Did you mean 'erase'"):
        view_of(captured.folder, {"expect": {"forbidden_calls": [{"tool": "erasse"}]}}, world=WORLD)
