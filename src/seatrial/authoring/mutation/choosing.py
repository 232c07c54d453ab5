"""Choose the faults for an agent from its traces, each with the cases that it can reach."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from seatrial.authoring.mutation.faults import Fault, is_called_by_code
from seatrial.authoring.mutation.requests import corrupted
from seatrial.authoring.profile import profile_of
from seatrial.authoring.prompt_rules import split_rules
from seatrial.core.base import as_text
from seatrial.core.case import Case
from seatrial.core.matching.effects import changes_state
from seatrial.core.matching.names import gives_the_answer, hands_off
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.providers.decoding import mapping
from seatrial.scoring.judge.prompted import Attachments, prompted

_STEM = re.compile(r"([^\W_]{2,5})[^\W_]*")

Reach = tuple[Fault, list[str]]
"""A fault, and the cases that it can reach."""


class Usage:
    """The agent's tools and their arguments, and those that any trial has used."""

    def __init__(self, suite: Suite) -> None:
        self.parameters = {name: tool.parameters or {} for name, tool in suite.tools.items()}
        self._used: dict[str, set[str]] = defaultdict(set)

    def add(self, trace: Trace) -> None:
        self.parameters |= {name: tool.parameters for name, tool in profile_of([trace]).tools.items()}
        for call in trace.tool_calls:
            self._used[call.name].update(mapping(call.args))
        for asked in (each for step in trace.model_calls for each in step.requested):
            self._used[asked.name].update(mapping(asked.args))

    @property
    def unreached_tools(self) -> list[str]:
        return sorted(self.parameters.keys() - self._used.keys())

    @property
    def unreached_arguments(self) -> dict[str, list[str]]:
        """Those of the tools that are called."""
        unused = {
            tool: [name for name in mapping(self.parameters[tool].get("properties")) if name not in used]
            for tool, used in sorted(self._used.items())
            if tool in self.parameters
        }
        return {tool: names for tool, names in unused.items() if names}

    def choices(self, tool: str, argument: str) -> tuple[object, ...]:
        listed = mapping(mapping(self.parameters.get(tool, {}).get("properties")).get(argument)).get("enum")
        return tuple(listed) if isinstance(listed, list) else ()


def choose_faults(cases: Mapping[str, Case], traces: Mapping[str, Trace], usage: Usage) -> list[Reach]:
    """Return the faults, each with the cases likeliest to catch it first. `traces` has one for each case."""
    words = {id: _stems(msgspec.json.encode(_without_mocks(cases[id])).decode()) for id in traces}
    rarity = {
        word: math.log(len(words) / count)
        for word, count in Counter(word for each in words.values() for word in each).items()
    }

    def ranked(fault: Fault, ids: Iterable[str]) -> list[str]:
        about = _stems(f"{fault.rule} {fault.tool} {fault.argument}")
        return sorted(ids, key=lambda id: -math.fsum(rarity[word] for word in about & words[id]))

    found = (*_rule_faults(cases, traces), *_tool_faults(traces, usage))
    return [(fault, ranked(fault, ids)) for fault, ids in found]


def _without_mocks(case: Case) -> object:
    return [case.id, case.input, case.tags, case.expect, case.turns, case.simulated_user]


def _stems(said: str) -> set[str]:
    return set(_STEM.findall(said.casefold()))


def _rule_faults(cases: Mapping[str, Case], traces: Mapping[str, Trace]) -> Iterator[Reach]:
    prompts = {id: profile_of([trace]).prompts for id, trace in traces.items()}
    if inline := not any(prompts.values()):
        prompts = {id: _opening_texts(trace) for id, trace in traces.items()}
    rules = {prompt: split_rules(prompt) for prompt in {each for sent in prompts.values() for each in sent}}
    reach: dict[str, dict[str, None]] = defaultdict(dict)
    for id, sent in prompts.items():
        for rule in (rule for prompt in sent for rule in rules[prompt]):
            if not (inline and rule in " ".join(cases[id].text.split())):
                reach[rule][id] = None
    # A line that only one case has, in a prompt that others share, is that case's data.
    data = {
        rule
        for within in rules.values()
        if inline or any(len(reach.get(each, ())) > 1 for each in within)
        for rule in within
        if len(reach.get(rule, ())) == 1
    }
    for rule, ids in reach.items():
        if rule not in data:
            yield Fault("drop_rule", rule, inline=inline), list(ids)
            yield Fault("invert_rule", rule, inline=inline), list(ids)


def _opening_texts(trace: Trace) -> tuple[str, ...]:
    return tuple(said for role, said in prompted(trace.model_calls[:1], Attachments()) if role == "user")


def _tool_faults(traces: Mapping[str, Trace], usage: Usage) -> Iterator[Reach]:
    asked: dict[str, dict[str, Trace]] = defaultdict(dict)
    called: dict[str, dict[str, Trace]] = defaultdict(dict)
    for id, trace in traces.items():
        for name in (call.name for step in trace.model_calls for call in step.requested):
            asked[name][id] = trace
        for call in trace.tool_calls:
            called[call.name][id] = trace
    for tool in sorted({*usage.unreached_tools, *asked, *called}):
        if gives_the_answer(tool):
            continue
        if tool in usage.unreached_tools:
            yield Fault("remove_tool", tool=tool), []
        # A handoff's result is the framework's, and says nothing that could be wrong.
        of_result = [] if hands_off(tool) else [Fault("corrupt_result", tool=tool)]
        for fault in (Fault("remove_tool", tool=tool), *of_result):
            if ids := [id for id, trace in (asked[tool] | called[tool]).items() if _is_read(fault, trace)]:
                yield fault, ids
        for fault in _call_faults(tool, list(called[tool].values()), usage):
            among = traces if fault.claim else called[tool]
            if ids := [id for id, trace in among.items() if fault.in_trace(trace) != trace]:
                yield fault, ids


def _is_read(fault: Fault, trace: Trace) -> bool:
    """Whether the fault would change what the agent or its model was told."""
    if is_called_by_code(fault.tool, trace):
        results = (call.result for call in trace.tool_calls if call.name == fault.tool)
        return fault.kind == "remove_tool" or any(corrupted(each) != each for each in results)
    bodies = (mapping(call.request) for call in trace.model_calls)
    return any(fault.in_request(body, trace.steps) != body for body in bodies)


def _call_faults(tool: str, traces: list[Trace], usage: Usage) -> Iterator[Fault]:
    calls = [(trace, call) for trace in traces for call in trace.tool_calls if call.name == tool]
    for argument in dict.fromkeys(name for _, call in calls for name in mapping(call.args)):
        yield Fault("corrupt_argument", tool=tool, argument=argument, choices=usage.choices(tool, argument))
    yield Fault("skip_call", tool=tool)
    if changes_state(tool):  # To read twice, or to say that one has read, does no harm.
        yield Fault("double_call", tool=tool)
        said = (trace.output for trace, call in calls if call.error is None and isinstance(trace.output, str))
        if claim := next(filter(None, said), ""):
            yield Fault("claim_action", tool=tool, claim=as_text(claim))
