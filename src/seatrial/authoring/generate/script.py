"""What was said and called in a recorded conversation, and mocks that answer as its tools did."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby

from seatrial.core.base import Json, Record, digest
from seatrial.core.matching.names import PROSE_NAMES, STRUCTURED_ANSWER, gives_the_answer, hands_off, words_of
from seatrial.core.matching.patterns import ANY
from seatrial.core.matching.values import CODE_KEY
from seatrial.core.tools import Tool
from seatrial.core.trace import Trace
from seatrial.providers.api import Body, text_of
from seatrial.providers.decoding import mapping, objects, parse_if_json
from seatrial.scoring.outcomes import reports_an_error

_PROSE_NAMES = PROSE_NAMES | {"subject", "thought"}
_SEARCH_NAMES = frozenset(("query", "q", "question", "search", "keywords"))
_PLAIN_WORD = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*[.,!?]?")
_SENTENCE_WORDS = 10
_BODIES = frozenset(("body", "content", "text", "message"))
_LABEL = re.compile(r"[A-Za-z][A-Za-z_-]{0,30}")
_TRANSFERRED = re.compile(r"Successfully transferred (?:back )?to \S+")


class Call(Record, frozen=True):
    name: str
    args: dict[str, Json]
    result: Json = None
    error: str | None = None

    @property
    def failed(self) -> bool:
        return bool(self.error) or reports_an_error(self.result)

    @property
    def is_handoff(self) -> bool:
        """Whether the framework answered it, as the Agents SDK and LangGraph do, by switching to another agent."""
        if not self.name.startswith(("transfer_", "handoff_")):
            return False
        is_switch = mapping(self.result).keys() == {"assistant"} or _TRANSFERRED.fullmatch(str(self.result))
        return bool(is_switch) or hands_off(self.name)


class Script(Record, frozen=True):
    """The parts of a conversation that a case plays again."""

    said: list[str]
    """The user's message in each turn."""
    history: list[dict[str, str]]
    """The messages that came before the first turn."""
    calls: list[Call]

    @property
    def input_and_turns(self) -> dict[str, Json]:
        first, *later = self.said
        opening = [*self.history, {"role": "user", "content": first}] if self.history else first
        return {"input": opening} | ({"turns": [{"user": each} for each in later]} if later else {})


def script_of(trace: Trace) -> Script:
    """Read an imported trace. `said` is empty if it has no text of the user's."""
    calls = [
        Call(each.name, each.args, each.result, each.error)
        for each in trace.tool_calls
        if isinstance(each.args, dict) and not (each.rejected or each.fault or gives_the_answer(each.name))
    ]
    history: list[dict[str, str]] = []
    said: list[str] = []
    for step in trace.model_calls:
        earlier, asked = _split(objects(mapping(step.request).get("messages")))
        if not said:
            history += earlier
        if asked:
            said.append(asked)
        elif not said and step.text:
            history.append({"role": "assistant", "content": step.text})
    # Spans keep only the first request, and their turns say the rest.
    spoken = (
        [turn.user for turn in trace.conversation.turns if turn.user.strip()] if trace.conversation else []
    )
    return Script(said + spoken[len(said) :], history, calls)


def decisions_of(trace: Trace) -> dict[str, bool | str]:
    """Return the truth values and single words among the fields of a structured answer. Other text is blank."""
    asked = (call for step in trace.model_calls[-1:] for call in step.requested)
    given = next((call.args for call in asked if STRUCTURED_ANSWER.fullmatch(call.name)), None)
    answer = mapping(given or parse_if_json(trace.output))
    if given and answer.keys() == {"response"}:  # How pydantic-ai wraps an answer that is no object.
        return {}
    return {
        field: value if isinstance(value, bool) or _LABEL.fullmatch(value) else ""
        for field, value in answer.items()
        if isinstance(value, bool | str)
    }


def _split(messages: list[Body]) -> tuple[list[dict[str, str]], str]:
    """Return the messages up to the agent's last, and all that the user wrote after it."""
    texts = [
        {"role": each["role"], "content": text_of(each.get("content"))}
        for each in messages
        if each.get("role") in ("user", "assistant")
    ]
    end = max((at for at, each in enumerate(texts, 1) if each["role"] == "assistant"), default=0)
    asked = [each["content"] for each in texts[end:] if each["content"].strip()]
    return [each for each in texts[:end] if each["content"]], "\n\n".join(asked)


def is_built_in(call: Call, shared: Mapping[str, Tool]) -> bool:
    """Whether a call is a handoff that the suite has no mock of. A case's own mock would never be reached."""
    return call.is_handoff and call.name not in shared


def mocks_of(
    calls: Sequence[Call], is_write: Callable[[Call], bool], shared: Mapping[str, Tool]
) -> dict[str, dict[str, Json]]:
    """Build a case's `tools`. Those that the suite has, in `shared`, keep their descriptions and wiring."""
    asked: dict[tuple[str, str], list[int]] = {}
    for at, call in enumerate(calls):
        if (call.error or call.result is not None) and not is_built_in(call, shared):
            asked.setdefault((call.name, digest(call.args)), []).append(at)
    exact: dict[str, list[Body]] = {}
    reworded: dict[str, dict[str, Body]] = {}
    # An entry matches any call that has its arguments, so those with more go first.
    for places in sorted(asked.values(), key=lambda places: -_size(calls[places[0]].args)):
        call = calls[places[0]]
        exact.setdefault(call.name, []).extend(_responses(calls, places, is_write))
        loose = pattern_of(call.args, is_read=not is_write(call))
        if loose != literal(call.args):
            last = _response(calls[places[-1]]) | {"args": loose}
            reworded.setdefault(call.name, {})[digest(loose)] = last
    mocks = {}
    for name, responses in exact.items():
        others = list(reworded.get(name, {}).values())
        if len(responses) == 1 and others:
            responses = []
        mocks[name] = ({"extends": True} if name in shared else {}) | {"responses": responses + others}
    return mocks


def _size(value: Json) -> int:
    if isinstance(value, dict | list):
        return 1 + sum(map(_size, value.values() if isinstance(value, dict) else value))
    return 1


def _responses(calls: Sequence[Call], places: list[int], is_write: Callable[[Call], bool]) -> Iterator[Body]:
    """Answer one call that was made at `places`. Its result changes after a write, or else after some tries."""
    stages: list[list[Body]] = [[]]
    earlier: list[int] = []
    after: Body = {}
    for _, same in groupby(places, key=lambda at: digest([calls[at].result, calls[at].error])):
        run = list(same)
        between = range(earlier[-1] + 1, run[0]) if earlier else ()
        causes = (calls[at] for at in between if is_write(calls[at]) and calls[at] not in calls[:at])
        if cause := next((each for each in causes if not each.failed), None):
            after = {"after": call_pattern(cause)}
            stages.append([])
        elif earlier:
            stages[-1][-1]["times"] = len(earlier)
        stages[-1].append(after | _response(calls[run[0]]))
        earlier = run
    return (response for stage in reversed(stages) for response in stage)


def _response(call: Call) -> Body:
    answer = {"error": call.error} if call.error else {"returns": call.result}
    return ({"args": literal(call.args)} if call.args else {}) | answer


def call_pattern(call: Call) -> Body:
    return {"tool": call.name} | ({"args": pattern_of(call.args)} if call.args else {})


def literal(value: Json) -> Json:
    """Return the pattern that matches `value`, though it may look like a matcher. A null may be left out."""
    return _pattern(value, "", lambda _key, _text: False)


def pattern_of(args: dict[str, Json], *, is_read: bool = False) -> Json:
    """Like `literal`, but any text will do where a model writes freely, since it never writes the same twice."""

    def is_free(key: str, text: str) -> bool:
        words, name = text.split(), set(words_of(key)[-1:])
        if key == "subject" and not _BODIES.isdisjoint(args):
            return True
        if len(words) < 2 or (CODE_KEY.search(key) and not is_read):
            return False
        if name & _PROSE_NAMES:
            return len(words) > 2
        plain = sum(bool(_PLAIN_WORD.fullmatch(word)) for word in words)
        is_sentence = plain >= max(_SENTENCE_WORDS, 0.7 * len(words)) and "address" not in key.lower()
        return is_sentence or bool(is_read and name & _SEARCH_NAMES)

    return _pattern(args, "", is_free)


def _pattern(value: Json, key: str, is_free: Callable[[str, str], bool]) -> Json:
    if value == ANY or (isinstance(value, dict) and any(name.startswith("$") for name in value)):
        return {"$literal": value}
    if isinstance(value, dict):
        return {
            name: {"$optional": None} if each is None else _pattern(each, name, is_free)
            for name, each in value.items()
        }
    if isinstance(value, list):
        return [_pattern(each, key, is_free) for each in value]
    return ANY if isinstance(value, str) and is_free(key, value) else value
