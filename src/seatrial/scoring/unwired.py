"""Error a pass of "nothing else may change" where the agent wrote with a tool that could not reach the world."""

import re

from seatrial.core.case import Case
from seatrial.core.matching.effects import HARMLESS, actions_of, only_speaks
from seatrial.core.matching.forbidden import names_call
from seatrial.core.matching.names import gives_the_answer, hands_off, words_of
from seatrial.core.matching.sql import has_a_write
from seatrial.core.matching.text import searchable
from seatrial.core.score import Score
from seatrial.core.state import State
from seatrial.core.suite import Suite
from seatrial.core.tools import Tool
from seatrial.core.trace import ToolCall, Trace
from seatrial.scoring.offered import descriptions_in
from seatrial.scoring.outcomes import reports_an_error, succeeded
from seatrial.scoring.scores import unchecked

_SEEMS_TO_READ = re.compile(r"return|confirm (?!action|with|user)|check (?:in|out)")
"""Verbs of reading that act in `return_item`, `confirm_order` and `check_in`."""
_LOOKS_OR_THINKS = re.compile(
    r"(?:(?:current|code|account|customer|user) )?(?:think|reason|reflect|plan|todos?|"
    r"calc\w*|compute|convert|translate|summari[sz]e|analy[sz]e|compare|parse|"
    r"extract|recommend|browse|inspect|grep|glob|ls|select|wait|finish|done|weather|time|date|now|retriever|"
    r"interpreter|availability|balance|profile|knowledge|docs|authenticate|identify)\b"
)
_DESCRIBES_A_READ = re.compile(
    r"(?i)\s*(?:(?:get|fetch|read|look|retrieve|view|show|list|search|find|count|calculate|compute)(?:e?s)?|returns)\b"
)
_READING_METHOD = re.compile(r"(?i)\s*(?:GET|HEAD|OPTIONS)\b")


def unless_unwired(scores: list[Score], case: Case, trace: Trace, suite: Suite) -> list[Score]:
    """Error a pass of `side_effects` that no write by the agent's tool could have failed."""
    state = case.expect.state
    if state is None:
        return scores
    if not any((each.check, each.status) == ("side_effects", "passed") for each in scores):
        return scores
    if not (why := _unseen_write(case, state, trace, suite)):
        return scores
    return [unchecked(each, why) if each.check == "side_effects" else each for each in scores]


def _unseen_write(case: Case, state: State, trace: Trace, suite: Suite) -> str | None:
    tools, calls = suite.tools_of(case), trace.tool_calls
    has_database = bool(suite.world and suite.world.database)
    has_tables = any(each and (each.tables or each.snapshot) for each in (suite.world, case.world))
    expected = [pattern.tool for expect in case.expectations for pattern in expect.calls or ()]
    expected += (call.tool for call in state.reference)
    if expects_changes := state.reference or state.changed or state.added or state.removed:
        # A rule may require a step, such as an approval, on the way to the change.
        expected += (rule.only_after.tool for rule in case.expect.rules if rule.only_after)

    def is_wired(call: ToolCall) -> bool:
        if trace.world and trace.world.used_by is not None:
            return call.name in trace.world.used_by
        tool = tools.get(call.name)
        return has_tables and call.served and (tool is None or bool(tool.function) or tool.only_connects)

    for call in calls:
        if not succeeded(call) or call.turned_down or is_wired(call) or reports_an_error(call.result):
            continue
        # The agent's own function can open the database, or call a tool that takes the world.
        if not call.served and (
            has_database or any(each.turn == call.turn and is_wired(each) for each in calls)
        ):
            continue
        tool = tools.get(call.name)
        # An agent that makes its changes in SQL uses mocks for other services, unless one replaces its own code.
        if expects_changes and has_database and not has_tables and not (tool and tool.replaces):
            continue
        if not any(names_call(call, name) for name in expected) and _may_write(call, tool, trace):
            return _advice(call, has_database and not has_tables)
    return None


def _advice(call: ToolCall, only_database: bool) -> str:
    name = call.name
    replaces = "" if call.served else f'replaces: "FILE.py:{name}", '
    fix = (
        f"Remove `{name}` from `tools`, so that the real one writes to the trial's database"
        if only_database
        else f'Write `tools: {{{name}: {{{replaces}function: "mocks.py:{name}"}}}}`, with a function that takes `world`'
    )
    return (
        f"the agent called {name}, which cannot reach the world, so a write would not show. {fix}. If the call is "
        f"wrong, write `forbidden_calls: [{name}]`, and if it is right, `calls: [{name}]`. If the tool only reads, "
        "start its description with a verb such as `Get`"
    )


def _may_write(call: ToolCall, tool: Tool | None, trace: Trace) -> bool:
    """Whether nothing shows the call to be a read or a message."""
    if (tool and tool.safe_to_call) or gives_the_answer(call.name) or hands_off(call.name):
        return False
    if _READING_METHOD.match(call.request or ""):
        return False
    words, arguments = words_of(call.name), searchable(call.args)
    if {"sql", "query", "db", "database"} & {*words}:
        if has_a_write(arguments):
            return True
        if "query" in words or re.search(r"(?i)\bselect\s", arguments):
            return False
    actions = actions_of(call.name)
    if actions and actions <= HARMLESS - {"ask"} and not _SEEMS_TO_READ.match(" ".join(words)):
        return False
    if only_speaks(call.name) or (not actions and _LOOKS_OR_THINKS.match(" ".join(words))):
        return False
    return not _DESCRIBES_A_READ.match(
        (tool and tool.description) or descriptions_in(trace).get(call.name, "")
    )
