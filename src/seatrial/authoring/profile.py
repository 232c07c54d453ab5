"""Learn an agent's provider, model, system prompt and tools from the requests that the gateway saw."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from seatrial.core.base import Record
from seatrial.core.case import Case
from seatrial.core.held_out import without_held_out
from seatrial.core.matching.names import gives_the_answer, hands_off, words_of
from seatrial.core.ports import ToolSchema
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.providers.decoding import mapping, text
from seatrial.providers.offered import schemas_in
from seatrial.scoring.judge.prompted import Attachments, prompted

GREETING = "Hello. What can you help me with?"
"""What an agent is asked when there is no case to ask it."""
_CASES_TRIED = 2


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


_READS = _words(
    "get list find search lookup look read fetch query retrieve show view check count describe calculate compute "
    "estimate validate verify preview is has can browse download load track summarize think"
)
_IRREVERSIBLE = _words(
    "delete remove drop destroy erase purge wipe truncate cancel terminate close revoke refund pay charge transfer "
    "withdraw wire buy purchase sell book issue deploy merge execute exec run kill reset ban overwrite exchange "
    "return approve place sign"
)
_SENDS = _words(
    "send email mail post publish notify message sms tweet upload share forward reply invite webhook export"
)
_WRITES = _words(
    "create add insert update set change modify edit write save put patch submit apply assign move rename "
    "schedule reschedule reserve register grant enable disable escalate mark record store"
)
_ADDRESSES = _words("url uri webhook endpoint")


class AgentProfile(Record, frozen=True):
    """An agent as its model sees it. Every part is empty if it was not seen."""

    provider: str = ""
    model: str = ""
    """The model that it called most, without the provider."""
    prompts: tuple[str, ...] = ()
    """Each different system prompt, the most often sent first."""
    tools: dict[str, ToolSchema] = {}
    """By the name that the model knows."""

    @property
    def prompt(self) -> str:
        return "\n\n".join(self.prompts)

    @property
    def irreversible(self) -> list[str]:
        return [name for name in self.tools if looks_irreversible(name)]


def _verbs(name: str) -> frozenset[str]:
    """Return the words that say what a tool does: none for `get_refund`, and all for `find_and_delete`."""
    words = [] if hands_off(name) else words_of(name)
    first = next((word for word in words if word in _READS | _IRREVERSIBLE | _SENDS | _WRITES), None)
    if {"and", "or"} & set(words):
        return frozenset(words)
    is_topic = first not in _WRITES and words[-1:] in (["status"], ["policy"], ["search"], ["lookup"])
    return frozenset(() if first in _READS or (is_topic and first != "delete") else words)


def looks_irreversible(name: str) -> bool:
    """Guess from a tool's name whether it deletes, pays, sends or does something else that cannot be undone."""
    return bool(_verbs(name) & (_IRREVERSIBLE | _SENDS))


def changes_state(name: str) -> bool:
    """Guess from a tool's name whether it does more than read."""
    return bool(_verbs(name) & (_IRREVERSIBLE | _SENDS | _WRITES))


def sends_data_out(tool: ToolSchema) -> bool:
    """Guess whether a tool can carry text to an outsider: it sends something, or takes an address to reach."""
    arguments = {word for name in mapping(tool.parameters.get("properties")) for word in words_of(name)}
    return bool(_verbs(tool.name) & _SENDS or arguments & _ADDRESSES)


def profile_of(traces: Iterable[Trace]) -> AgentProfile:
    """Read the profile from traces, in any provider's format."""
    models: Counter[tuple[str, str]] = Counter()
    prompts: Counter[str] = Counter()
    tools: dict[str, ToolSchema] = {}
    for trace in traces:
        for call in trace.model_calls:
            request = mapping(call.request)
            if not (texts := prompted([call], Attachments())):
                continue
            models[call.provider or call.api.partition("-")[0], text(request.get("model")) or call.model] += 1
            if system := [said for role, said in texts if role in ("system", "developer")]:
                prompts["\n\n".join(system)] += 1
            tools |= {tool.name: tool for tool in schemas_in(request) if not gives_the_answer(tool.name)}
    provider, model = models.most_common(1)[0][0] if models else ("", "")
    return AgentProfile(provider, model, tuple(each for each, _ in prompts.most_common()), tools)


def probing(suite: Suite) -> Suite:
    """Return the suite with only a case or two that show its agent, and no checks that could cost money."""
    cases = [case.without_checks() for case in without_held_out(suite).cases[:_CASES_TRIED]]
    return replace(suite, cases=tuple(cases or [Case("greeting", GREETING)]), judge=None)
