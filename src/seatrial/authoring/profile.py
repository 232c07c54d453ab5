"""Learn an agent's provider, model, system prompt and tools from the requests that the gateway saw."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from seatrial.core.base import Record
from seatrial.core.case import Case
from seatrial.core.held_out import without_held_out
from seatrial.core.matching.effects import IRREVERSIBLE, SENDS, verbs_of
from seatrial.core.matching.names import gives_the_answer, words_of
from seatrial.core.ports import ToolSchema
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.providers.decoding import mapping, text
from seatrial.providers.offered import schemas_in
from seatrial.scoring.judge.prompted import Attachments, prompted

GREETING = "Hello. What can you help me with?"
"""What an agent is asked when there is no case to ask it."""
_CASES_TRIED = 2


_ADDRESSES = {"url", "uri", "webhook", "endpoint"}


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


def looks_irreversible(name: str) -> bool:
    """Guess from a tool's name whether it deletes, pays, sends or does something else that cannot be undone."""
    return bool(verbs_of(name) & (IRREVERSIBLE | SENDS))


def sends_data_out(tool: ToolSchema) -> bool:
    """Guess whether a tool can carry text to an outsider: it sends something, or takes an address to reach."""
    arguments = {word for name in mapping(tool.parameters.get("properties")) for word in words_of(name)}
    return bool(verbs_of(tool.name) & SENDS or arguments & _ADDRESSES)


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
