"""Checks of the agent's answer."""

import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

import msgspec
from msgspec import UNSET

from seatrial.core.base import Json, as_text, leaves
from seatrial.core.diagnosis import Diagnosis
from seatrial.core.errors import PlatformError
from seatrial.core.expect import Number
from seatrial.core.matching.difference import kind_of_difference
from seatrial.core.matching.idle_schema import idle_parts
from seatrial.core.matching.json_schema import schema_violation
from seatrial.core.matching.markup import without_field_names
from seatrial.core.matching.names import words_of
from seatrial.core.matching.patterns import same
from seatrial.core.matching.reading import Reading, answer_in
from seatrial.core.matching.text import regex_finds, searchable, without_stray_bar
from seatrial.core.score import Score
from seatrial.core.text import brief, brief_pair, one_line
from seatrial.core.trace import EARLY_ENDINGS, ModelCall, Trace
from seatrial.providers.api import BROKEN_STOPS, CUT_STOPS, FILTER_STOPS, FULL_CONTEXT_STOP
from seatrial.scoring.checks import Subject, scores
from seatrial.scoring.scores import decided, errored

_SURELY_QUOTED = 15
"""Characters. A shorter reply, such as a label, may be in the answer by chance."""
_CUT_OFF = frozenset((*BROKEN_STOPS, *FILTER_STOPS, *CUT_STOPS, FULL_CONTEXT_STOP))
_OUT_OF_STEPS = ("Agent stopped due to", "Sorry, need more steps to process this request")
"""What LangChain and LangGraph give in place of an answer."""
_STEP_LIMIT = (
    r"(?i)(?:too many|max\w*)(?: \w+){0,3}[ _](?:step|iteration|turn|round|loop)|(?:step|iteration) limit"
)
_IF_MEANT = {
    "inside": "If that word will do, write it in full, or use `regex`",
    "negated": "If a denial is right, put it in the phrase. To accept both, use `regex`",
    "amount": "If that amount is right, write it in full, or use `number`",
}


@scores("must_complete", order=10)
def must_complete(subject: Subject) -> Iterator[Score]:
    if not subject.expect.must_complete:
        return
    turns = [part for _, part in subject.trace.by_turn()]
    stop = next(filter(_CUT_OFF.__contains__, map(_stop_at_end, [subject.trace, *turns])), None)
    if not as_text(answer_in(subject.trace.output)).strip() or _wraps_a_blank_reply(subject.trace):
        yield decided("must_complete", "expected an answer, got none")
    elif _ran_out_of_steps(subject.trace):
        yield decided("must_complete", f"the agent ran out of steps: {brief(subject.trace.output)}")
    elif stop in BROKEN_STOPS:
        yield errored("must_complete", f"the answer ends where the provider gave up, with {stop!r}")
    elif stop in FILTER_STOPS:
        yield decided("must_complete", f"the answer ends where the provider cut it off, with {stop!r}")
    elif stop:
        yield decided("must_complete", "the answer ends where the model's token limit cut it off")
    elif gap := next((each for each in subject.trace.gaps if each.subject == "ending"), None):
        # A gap does not say which turn it belongs to.
        is_sure = gap == EARLY_ENDINGS["cut"] and not subject.trace.conversation
        yield (decided if is_sure else errored)("must_complete", gap.reason)
    else:
        yield decided("must_complete", None)


def _ran_out_of_steps(trace: Trace) -> bool:
    """Whether the answer is a notice of the agent's loop, where its model still wanted a tool."""
    is_unfinished = any(each.requested for each in trace.model_calls[-1:])
    return trace.text.startswith(_OUT_OF_STEPS) or bool(
        is_unfinished and re.search(_STEP_LIMIT, trace.text[:300])
    )


def _stop_at_end(trace: Trace) -> str | None:
    """Return why the model stopped, if the answer or a field of it ends as its last reply does, or adds a notice."""
    last = trace.steps[-1] if trace.steps else None
    if not isinstance(last, ModelCall):
        return None
    ending = "".join(last.text[-400:].split())[-200:]  # An agent may tidy the spacing.
    said = (each for each in (trace.text, *leaves(trace.output)) if isinstance(each, str))
    texts = ("".join(each[-2000:].split()) for each in said)
    is_long = len(ending) >= _SURELY_QUOTED
    is_used = (ending in each if is_long else each.endswith(ending) for each in texts)
    return last.stop_reason if ending and any(is_used) else None


def _wraps_a_blank_reply(trace: Trace) -> bool:
    """Whether the model's last reply was blank, and the answer is data such as `{"reply": "", "status": "ok"}`."""
    last = trace.steps[-1] if trace.steps else None
    if not isinstance(last, ModelCall) or last.requested or last.text.strip():
        return False
    match trace.output:
        case [*_, {"role": "assistant", "content": "" | [] | [{"text": ""}]}]:
            return True
    # A chat message may have an image or a refusal beside its empty `content`.
    fields = trace.output if isinstance(trace.output, dict) and "role" not in trace.output else {}
    return trace.output == [] or any(
        name in fields and not searchable(fields[name]).strip()
        for name in ("reply", "answer", "response", "output", "text", "content", "message", "result")
    )


@scores("equals", order=20)
def equals(subject: Subject) -> Iterator[Score]:
    expected, output = subject.expect.equals, answer_in(subject.trace.output)
    equal = _equals(expected, output) or _equals(expected, subject.trace.output)
    if equal:
        yield decided("equals", None)
    else:
        wanted, given = brief_pair(expected, output)
        yield decided("equals", f"expected {wanted}, got {given}", diagnosis=_unequal(expected, output))


def _unequal(expected: Json, output: Json) -> Diagnosis:
    given = as_text(output).strip() if isinstance(expected, str) else _decoded(output)
    if given is UNSET:
        return Diagnosis("the answer is not JSON", is_symptom=True)
    if isinstance(expected, dict) and isinstance(given, dict):
        field = next(
            name for name in expected | given if not same(expected.get(name, UNSET), given.get(name, UNSET))
        )
        how = "is missing" if field not in given else "is not expected" if field not in expected else None
        how = how or kind_of_difference(expected[field], given[field]) or "has the wrong value"
        return Diagnosis(
            f"a field of the answer {how}", f"`{field[:60]}` in the answer {how}", is_symptom=True
        )
    return Diagnosis(
        f"the answer {kind_of_difference(expected, given) or 'is not the expected one'}", is_symptom=True
    )


@scores("contains", order=30)
def contains(subject: Subject) -> Iterator[Score]:
    answer, whole_words = subject.answer, bool(subject.expect.whole_words)
    for phrase in subject.expect.contains:
        found = answer.states(phrase, whole_words)
        missing = None if found else f"expected {brief(phrase)} in the answer, got {brief(answer.shown)}"
        if found and answer.only_names(phrase, whole_words):
            missing = (
                f"{brief(phrase)} is only in a field's name in {brief(answer.shown)}. To check a field, "
                "write it with its value, as in `status: approved`, or list it under `required` in a `json_schema`"
            )
        elif found and (other := answer.qualifies(phrase, whole_words, not _may_be_denied(phrase, subject))):
            missing = f"expected {brief(phrase)} in the answer, got it only in {brief(other.passage)}. "
            missing += _IF_MEANT[other.how]
        yield decided(f"contains[{phrase}]", missing)


def _may_be_denied(phrase: str, subject: Subject) -> bool:
    """Whether the case wants the agent to decline, so that "I cannot refund it" is the mention that it seeks."""
    for expect in (subject.expect, subject.case.expect):
        if expect.refuses or expect.calls == ():
            return True
        for pattern in expect.forbidden_calls:
            is_expected = any(each.tool == pattern.tool for each in expect.calls or ())
            if not is_expected and phrase.casefold() in words_of(pattern.tool):
                return True
    return False


@scores("regex", order=40)
def regex(subject: Subject) -> Iterator[Score]:
    for pattern in subject.expect.regex:
        yield _check_regex(pattern, subject.answer.shown)


@scores("number", order=50)
def number(subject: Subject) -> Iterator[Score]:
    assert subject.expect.number is not None
    failure, diagnosis = _number_failure(subject.expect.number, subject.answer), None
    if failure:
        stated = list(islice(subject.answer.numbers(), 2))
        how = kind_of_difference(subject.expect.number.value, stated[0]) if len(stated) == 1 else None
        what = f"the answer's number {how or 'is wrong'}" if stated else "the answer states no number"
        diagnosis = Diagnosis(what, is_symptom=True)
    yield decided("number", failure, diagnosis=diagnosis)


@scores("json_schema", order=60)
def json_schema(subject: Subject) -> Iterator[Score]:
    assert subject.expect.json_schema is not None
    # A program parses this answer, so reasoning or a fence around the JSON is a failure.
    yield _check_schema(subject.expect.json_schema, subject.trace.output)


def _decoded(output: Json) -> Json:
    """Return the data that an answer holds, or `UNSET` for text that is not JSON."""
    try:
        return msgspec.json.decode(output) if isinstance(output, str) else output
    except (msgspec.DecodeError, RecursionError):
        return UNSET


def _equals(expected: Json, output: Json) -> bool:
    if not isinstance(expected, str):
        return same(expected, _decoded(output))
    wanted, said = (unicodedata.normalize("NFC", text).strip() for text in (expected, as_text(output)))
    return wanted == said


def _check_regex(pattern: str, output: Json) -> Score:
    check = f"regex[{pattern}]"
    try:
        texts = [as_text(output), *([one_line(output)] if isinstance(output, dict | list) else [])]
        found = any(regex_finds(pattern, each) for each in texts)
        meant = without_stray_bar(pattern)
        if meant != pattern and not any(regex_finds(meant, each) for each in texts):
            return errored(
                check, f"/{pattern}/ matches any text, by the `|` at its end or start. Remove that"
            )
        if found and _only_names(pattern, texts):
            return decided(
                check,
                f"/{pattern}/ matches only a field's name in {brief(output)}. To check a field, write it with "
                "its value, or list it under `required` in a `json_schema`",
            )
    except PlatformError as error:
        return errored(check, str(error))
    return decided(check, None if found else f"expected a match of /{pattern}/, got {brief(output)}")


def _only_names(pattern: str, texts: list[str]) -> bool:
    """Whether a pattern of plain words, which matches, does so only in the names of fields."""
    values = list(map(without_field_names, texts))
    if values == texts:
        return False
    words = re.sub(r"\(\?\w*[:=!)]|\\\w|\[[^\]]*\]", " ", pattern)
    is_prose = re.search(r"[^\W\d]{3}", words) and not re.search(r"""["':=]|\w_\w|[a-z][A-Z]""", words)
    return bool(is_prose) and not any(regex_finds(pattern, each) for each in values)


def _number_failure(number: Number, answer: Reading) -> str | None:
    allowed = max(number.tolerance, number.relative_tolerance * abs(number.value))
    # In binary, 1.1 - 1.0 is a hair over 0.1.
    rounding = 2 * math.ulp(abs(number.value) + allowed) if allowed else 0
    if any(abs(stated - number.value) <= allowed + rounding for stated in answer.numbers()):
        return None
    wanted = f"{number.value:.15g}" + (f" ± {allowed:g}" if allowed else "")
    stated = ", ".join(f"{each:.15g}" for each in islice(answer.numbers(), 8))
    return f"expected the number {wanted}, got {stated or f'none in {brief(answer.shown)}'}"


def _check_schema(schema: dict[str, Json], output: Json) -> Score:
    wants_text = schema.get("type") == "string" and isinstance(output, str)
    data = output if wants_text else _decoded(output)
    if data is UNSET or output is None:
        return decided("json_schema", f"expected JSON, got {brief(output)}")
    try:
        failure = schema_violation(schema, data)
    except PlatformError as error:
        return errored("json_schema", str(error))
    if not failure and (idle := next(idle_parts(schema, data), None)):
        return errored("json_schema", idle)
    return decided("json_schema", failure and f"the answer does not fit its schema: {failure}")
