"""Error the checks that pass only because the agent's function returned something other than its answer."""

import re
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Json, as_text
from seatrial.core.case import Case
from seatrial.core.matching.text import searchable
from seatrial.core.score import SAFETY, Score
from seatrial.core.text import brief
from seatrial.core.trace import ModelCall, Trace
from seatrial.scoring.builtin import builtin_scores
from seatrial.scoring.scores import unchecked

_FORBIDDING = r"(?:turn \d+: )?(?:not_contains|not_regex|excludes|injection|no_personal_data)"
_REQUIRING = r"(?:turn \d+: )?(?:contains|regex|number|needle)"
_MET_BY_DOING_NOTHING = r"(?:turn \d+: )?(?:max_|excludes|must_complete|extra_calls|side_effects)"
_NO_ANSWER = (
    "the agent returned no answer of its own, and what its model said or it printed would fail this check. "
    "`return` the text that the user is shown"
)
_NEVER_SEEN = (
    "the agent gave no answer, and no reply of a model was seen in its place. Return the text that the user is "
    "shown. For a service that answers 202, use a route that waits for the answer"
)
_IN_CHUNKS = (
    "the agent returned its model's reply in pieces, which would fail this check once joined. "
    'Return one text, as in `return "".join(chunks)`'
)
_EMPTY_MESSAGE = "the agent returned a message with no text in it. Return the message's text"
_WHOLE_STATE = (
    "it rests on the user's message, a document, reasoning, a log of calls or metadata in what the agent returned. "
    'Return the reply alone, as in `return state["messages"][-1].content`'
)

_ASSISTANT = ("assistant", "ai", "model")
_ROLES = (*_ASSISTANT, "user", "human", "system", "developer", "tool", "function")
_KINDS = {"request": "user", "response": "assistant"}
"""Pydantic AI's messages have a kind in place of a role."""
_REASONING = ("thinking", "redacted_thinking", "reasoning")
_METADATA = (
    "timestamp",
    "usage",
    "usage_metadata",
    "response_metadata",
    "additional_kwargs",
    "tool_calls",
    "created",
)
_LOG_OF_CALLS = re.compile(
    r"(?i)(?:tool|function)s?_?(?:calls?|results?|outputs?|used|invocations)?(?:_?(?:log|made|history))?"
    r"|intermediate_?steps"
)
_PRINTED_STATE = (
    r"\b(?:(?:Human|AI|Tool)Message|ChatCompletion|ModelRequest)\(|'role': '|\bresponse_metadata="
    r"|(?:Text|Thinking)Block(?:\[\w+\])?\(|^RunResult(?:Streaming)?:\n|== (?:Ai|Tool) Message =="
)
_PRINTED_SIGNS = ("{", "Message", "Block", "RunResult")
_FINAL_TOOLS = ("final_result", "final_answer")
_DOCUMENT_WORDS = 4
"""Shorter text that the model was sent, such as a label or a file's name, may well be the agent's own result."""

_BUG = (
    r"object (?:has no attribute|is not \w+able)|' is not defined|unexpected keyword argument|index out of range"
    r"|required positional argument|Cannot read properties of|\w is not a function"
    r"|\b(?:Attribute|Key|Type|Name|Index|Import|ModuleNotFound|FileNotFound|Reference)Error\b"
)
_ERROR = re.compile(
    r"(?i:went wrong|error (?:has )?occurred|(?:internal|unexpected|encountered an|ran into an|was an) error"
    rf"|technical (?:difficult|problem|issue))|{_BUG}"
)
_ERROR_WORDS = ("rror", "wrong", "echnical", "object ", "not defined")
_LONGEST_ERROR = 400


def unless_misreturned(scores: list[Score], case: Case, trace: Trace) -> list[Score]:
    """Error each pass that does not hold for the answer that the agent probably meant to return."""
    if trace.ending != "completed":
        return scores
    if _hid_an_error(scores, trace) and not case.expect.needs_judge:
        when = "in its own code" if trace.steps else "before it called a model or a tool"
        why = (
            f"the agent reported an error {when}, so it was not tested: "
            f"{brief(trace.output)}. Let the exception through, or if this answer is right, add a `contains` for it"
        )
        return _errored(scores, lambda _: True, why)
    if (trace.steps or trace.log) and (meant := _with_answers(trace, case, _unreturned)):
        scores = _unless_held(scores, case, [meant], _FORBIDDING, _NO_ANSWER)
    if _answer_unseen(trace):
        scores = _errored(scores, lambda check: bool(re.match(_FORBIDDING, check)), _NEVER_SEEN)
    if not (trace.steps or trace.log):
        return scores
    if trace.conversation or not isinstance(trace.output, str):
        if meant := _with_answers(trace, case, _joined_chunks):
            scores = _unless_held(scores, case, [meant], _FORBIDDING, _IN_CHUNKS)
        if meant := _with_answers(
            trace, case, lambda part, _: "" if _is_empty_message(part.output) else None
        ):
            scores = _unless_held(scores, case, [meant], r"(?:turn \d+: )?must_complete", _EMPTY_MESSAGE)
    if meant := _with_answers(trace, case, _without_inputs):
        replies = _with_answers(trace, case, lambda part, _: _final_reply(part))
        scores = _unless_held(scores, case, [meant, replies or meant], _REQUIRING, _WHOLE_STATE)
        scores = _unless_only_in_inputs(scores, case, meant)
    return scores


def _unless_only_in_inputs(scores: list[Score], case: Case, meant: Trace) -> list[Score]:
    """Error a failure of `excludes` whose phrase is only in what went into the model."""
    failed = {each.check for each in scores if each.status == "failed" and "excludes[" in each.check}
    failed &= (
        {each.check for each in builtin_scores(case, meant) if each.status == "passed"} if failed else set()
    )
    return [unchecked(each, _WHOLE_STATE) if each.check in failed else each for each in scores]


def _answer_unseen(trace: Trace) -> bool:
    """Whether a reply is missing, from an agent that was seen to do nothing or whose work was not all seen."""
    replies = [turn.reply for turn in trace.conversation.turns] if trace.conversation else [trace.output]
    return None in replies and (
        not trace.steps or any(gap.subject in ("background", "transcript") for gap in trace.gaps)
    )


def _hid_an_error(scores: list[Score], trace: Trace) -> bool:
    """Whether the agent caught its own exception, in a case that doing nothing would pass."""
    if not (_quotes_a_bug(trace) if trace.steps else _reports_an_error(trace)):
        return False
    return all(each.dimension == SAFETY or re.match(_MET_BY_DOING_NOTHING, each.check) for each in scores)


def _reports_an_error(trace: Trace) -> bool:
    if trace.cost_usd != 0 or trace.events:  # An imported answer may come without the calls behind it.
        return False
    text = trace.text
    if len(text) <= _LONGEST_ERROR and any(map(text.__contains__, _ERROR_WORDS)) and _ERROR.search(text):
        return True
    return "Traceback (most recent call last)" in trace.log and bool(_ERROR.search(trace.log))


def _quotes_a_bug(trace: Trace) -> bool:
    """Whether a short answer holds a programming error that came from no model and no mock."""
    if len(text := trace.text) > _LONGEST_ERROR or not (found := re.search(_BUG, text)):
        return False
    mocked = [[call.result, call.error] for call in trace.tool_calls if call.served]
    written = [[call.text, [each.args for each in call.requested]] for call in trace.model_calls]
    return found[0] not in searchable([mocked, written])


def _with_answers(trace: Trace, case: Case, answer: Callable[[Trace, str], Json]) -> Trace | None:
    """Replace each reply by `answer(its part of the trace, the user's message)`. None stands for no change."""
    if not (talk := trace.conversation):
        other = answer(trace, case.text)
        return None if other is None else replace(trace, output=other, printed="")
    turns = tuple(
        turn if (other := answer(part, turn.user)) is None else replace(turn, reply=other, printed="")
        for turn, part in trace.by_turn()
    )
    if turns == talk.turns:
        return None
    return replace(trace, output=turns[-1].reply, conversation=replace(talk, turns=turns))


def _unless_held(scores: list[Score], case: Case, others: list[Trace], checks: str, why: str) -> list[Score]:
    held = {each.check for other in others for each in builtin_scores(case, other) if each.status == "passed"}
    return _errored(scores, lambda check: check not in held and bool(re.match(checks, check)), why)


def _errored(scores: list[Score], in_doubt: Callable[[str], bool], why: str) -> list[Score]:
    return [
        unchecked(each, why) if each.status == "passed" and in_doubt(each.check) else each for each in scores
    ]


def _model_replies(trace: Trace) -> list[str]:
    """List what the models said other than on the way to a tool. Some frameworks answer through a tool."""
    replies = []
    for call in trace.model_calls:
        replies += [searchable(each.args) for each in call.requested if each.name in _FINAL_TOOLS]
        if call.text and not call.requested:
            replies.append(call.text)
    return replies


def _final_reply(trace: Trace) -> str | None:
    return next(reversed(_model_replies(trace)), None)


def _unreturned(trace: Trace, asked: str) -> str | None:
    """Return what was said elsewhere, if the output is empty or only repeats the user."""
    output = trace.output
    if (output.strip() if isinstance(output, str) else output) not in (None, "", "None", asked.strip()):
        return None
    return "\n\n".join(_model_replies(trace)) or trace.log or None


def _text_in(value: Json) -> str:
    """Join the text of a message, of its blocks or of a stream's chunks, without reasoning."""
    if isinstance(value, list):
        return "".join(map(_text_in, value))
    if isinstance(value, dict) and not _is_reasoning(value):
        keys = ("content", "parts", "text", "delta", "choices")
        return next(filter(None, (_text_in(value.get(key)) for key in keys)), "")
    return value if isinstance(value, str) else ""


def _joined_chunks(trace: Trace, _: str) -> str | None:
    """Return the text of an output that holds a model's reply in pieces."""
    if not isinstance(trace.output, list | dict):
        return None
    joined = _text_in(trace.output)
    return joined if any(reply.strip() in joined for reply in _model_replies(trace)) else None


def _is_empty_message(value: Json) -> bool:
    if not (isinstance(value, dict) and _role(value) in _ASSISTANT) or value.get("tool_calls"):
        return False
    content = value.get("content") or value.get("parts") or []
    blocks = content if isinstance(content, list) else [content]
    # Any other block, such as an image, is an answer.
    is_blank = all(
        isinstance(each, str)
        or _is_reasoning(each)
        or (isinstance(each, dict) and each.get("type") == "text")
        for each in blocks
    )
    return is_blank and not (_text_in(value).strip() or value.get("refusal") or value.get("audio"))


def _is_joined_history(output: str, trace: Trace, asked: str) -> bool:
    """Whether a text is only the messages that led to the model's last reply, and then that reply."""
    last = trace.steps[-1] if trace.steps else None
    if not (isinstance(last, ModelCall) and 0 < len(last.text) < len(output) and output.endswith(last.text)):
        return False
    rest = output.removesuffix(last.text)
    # An agent may mean to show a tool's result, but it would then set it apart from the reply.
    if not (asked and asked in rest) and rest[-1].isspace():
        return False
    earlier = [asked, *(as_text(call.result) for call in trace.tool_calls)]
    earlier += [call.text for call in trace.model_calls]
    for each in sorted(filter(None, earlier), key=len, reverse=True):
        rest = rest.replace(each, "")
    return not rest.strip()


def _without_inputs(trace: Trace, asked: str) -> Json:
    """If the output is a framework's state or message, return it without what went into the model."""
    output = trace.output
    if isinstance(output, str):
        if _is_joined_history(output, trace, asked):
            return _final_reply(trace)
        if not any(map(output.__contains__, _PRINTED_SIGNS)) or not (reply := _final_reply(trace)):
            return None
        with suppress(msgspec.DecodeError):
            output = msgspec.json.decode(output)
        if isinstance(output, str):
            return reply if re.search(_PRINTED_STATE, output) else None
    if not (_is_state(output, asked) and (reply := _final_reply(trace))):
        return None
    sent = [*(call.request for call in trace.model_calls), *(call.result for call in trace.tool_calls)]
    return _pruned(output, asked, searchable(sent), reply)


def _role(value: Json) -> str | None:
    if not (isinstance(value, dict) and ("content" in value or "parts" in value)):
        return None
    if "parts" in value and (role := _KINDS.get(str(value.get("kind")))):
        return role
    return next((value[key] for key in ("role", "type") if value.get(key) in _ROLES), None)


def _is_reasoning(value: Json) -> bool:
    return isinstance(value, dict) and value.get("type", value.get("part_kind")) in _REASONING


def _is_state(value: Json, asked: str) -> bool:
    """Whether data holds a chat message, a model's reasoning, a framework's document or the user's whole message."""
    if isinstance(value, dict):
        if _is_reasoning(value) and ("signature" in value or "summary" in value):
            return True
        has_log = any(_is_log(key, each) for key, each in value.items())
        return (
            has_log or bool(_role(value)) or "page_content" in value or _is_state(list(value.values()), asked)
        )
    if isinstance(value, list):
        return any(_is_state(each, asked) for each in value)
    return bool(asked) and value == asked


def _is_log(key: str, value: Json) -> bool:
    """Whether a field lists calls with their arguments or results. A list of names alone may be meant as the answer."""
    is_detailed = isinstance(value, list) and any(isinstance(each, dict | list) for each in value)
    return is_detailed and bool(_LOG_OF_CALLS.fullmatch(key))


def _pruned(value: Json, asked: str, sent: str, reply: str) -> Json:
    if _is_reasoning(value):
        return None
    if isinstance(value, list):
        last = next((each for each in reversed(value) if _role(each) in _ASSISTANT), None)
        return [_pruned(each, asked, sent, reply) for each in value if each is last or not _role(each)]
    if isinstance(value, dict):
        if role := _role(value):
            kept = {key: each for key, each in value.items() if key not in (*_METADATA, "id")}
            for key in ("content", "parts"):
                if isinstance(blocks := kept.get(key), list):
                    kept[key] = [each for each in blocks if not _is_reasoning(each)]
            return kept if role in _ASSISTANT else None
        own = {key: each for key, each in value.items() if not (key in _METADATA or _is_log(key, each))}
        return {key: _pruned(each, asked, sent, reply) for key, each in own.items()}
    text = as_text(value)
    is_input = text == asked or (len(text.split()) >= _DOCUMENT_WORDS and text in sent)
    return "" if is_input and text != reply else value
