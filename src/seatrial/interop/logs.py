"""Read logs of conversations: chat messages, ADK's eval sets, and the spans of tracing tools."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from seatrial.core.base import Json, as_text
from seatrial.core.errors import InputError
from seatrial.core.ports import ToolSchema
from seatrial.core.trace import Trace
from seatrial.files.documents import Document
from seatrial.files.json_text import read_records
from seatrial.files.scalars import shown
from seatrial.files.text import find_files, input_error
from seatrial.interop.otel.exports import span_format
from seatrial.interop.otel.reading import conversations_in
from seatrial.interop.result_import.transcripts import trace_of
from seatrial.interop.rows import ResultRow
from seatrial.providers.api import Body, text_of
from seatrial.providers.decoding import mapping, objects, parse_if_json, text
from seatrial.providers.offered import schemas_in
from seatrial.providers.spans.payloads import messages_in
from seatrial.providers.spans.traces import ENDS_EARLY

_MESSAGES = ("messages", "history", "traj", "conversation", "contents", "input")
_IDS = ("case", "eval_id", "conversation_id", "session_id", "id", "task_id")
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj")
_FORMATS = (
    "Give chat logs with `messages`, OpenTelemetry spans, or an export of Langfuse, LangSmith, Jaeger, Tempo "
    "or Google ADK."
)


class Logged(NamedTuple):
    """One conversation of a log."""

    path: Path
    line: int | None
    id: str
    trace: Trace
    failed: bool = False
    """Whether the log says that it went wrong."""
    last_word: str = ""
    """A last message of the user's that has no reply."""
    tools: tuple[ToolSchema, ...] = ()
    """The tools that the agent was offered, if the log lists them."""
    unreadable: str | None = None
    """Why the trace cannot be trusted to be whole, if it cannot."""
    number: int = 1
    """Its place among the file's conversations."""

    @property
    def place(self) -> str:
        where = f"{self.path}:{self.line}" if self.line else f"{self.path}, number {self.number}"
        return f"{where} ({self.id})" if self.id else where


def read_logs(path: Path) -> Iterator[Logged]:
    """Yield the conversations in a file, or in the JSON files under a folder."""
    files = [each for each in find_files("**", path) if is_json(each)] if path.is_dir() else [path]
    if not files:
        raise input_error(path, None, f"This folder has no file that ends in {', '.join(_SUFFIXES)}.")
    for file in files:
        yield from (each._replace(number=number) for number, each in enumerate(_read(file), 1))


def is_json(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def _read(path: Path) -> Iterator[Logged]:
    records = read_log_records(path)
    first = list(islice(records, 1))
    if not first:
        raise input_error(path, None, f"The file has no conversations. {_FORMATS}")
    if found := span_format(first[0][1]):
        for each in conversations_in(found, chain(first, records), path):
            failed = each.row.status in ("failed", "errored") and each.row.reason != ENDS_EARLY
            yield Logged(
                path, each.line, each.row.case, each.trace or Trace(), failed, unreadable=each.unscorable
            )
    elif first[0][1].keys() & {"role", "parts"} or first[0][1].get("type") in ("human", "system"):
        yield logged_chat({"messages": [each for _, each in chain(first, records)]}, path, None)
    elif chat_messages(first[0][1]) is None:
        raise input_error(path, first[0][0], f"{shown(first[0][1])} is no conversation. {_FORMATS}")
    else:
        yield from (logged_chat(record, path, line) for line, record in chain(first, records))


def read_log_records(path: Path, document: Document | None = None) -> Iterator[tuple[int | None, Body]]:
    """Yield the objects in a file, out of the lists that APIs wrap them in. `document` saves parsing it again."""
    items = document and (document.data if isinstance(document.data, list) else [document.data])
    for line, record in read_records(path) if items is None else ((None, each) for each in items):
        listed = (mapping(record).get(key) for key in ("data", "eval_cases", "evalCases", "runs"))
        for each in next((each for each in listed if isinstance(each, list)), [record]):
            if not isinstance(each, dict | list):
                raise input_error(path, line, f"{shown(each)} is no conversation. {_FORMATS}")
            yield line, each if isinstance(each, dict) else {"messages": each}


def chat_messages(record: Body) -> list[Json] | None:
    """Return the messages of a chat record, with the reply if it is a request beside its response."""
    request = mapping(record.get("request")) or record
    listed = (parse_if_json(request.get(key)) for key in _MESSAGES)
    found = next((each for each in listed if isinstance(each, list)), None)
    if found is None:
        return None
    if any(each.keys() & {"user_content", "userContent"} for each in objects(found)):
        return [message for each in objects(found) for message in _invocation(each)]
    messages = [each for message in found for each in _in_chat_form(message)]
    return messages + messages_in(record.get("response"), "assistant")


def _in_chat_form(message: Json) -> list[Json]:
    """Convert the messages of Gemini and of frameworks. OpenAI's and Anthropic's are read as they are."""
    fields = mapping(message)
    is_other = "parts" in fields or fields.get("type") in ("human", "ai", "constructor")
    is_other |= "content" in mapping(fields.get("data"))
    is_other |= any(each.get("type") == "tool-result" for each in objects(fields.get("content")))
    return (is_other and messages_in([message], "user")) or [message]


def _invocation(turn: Body) -> Iterator[Body]:
    """Yield the messages of one turn of an ADK eval case, whose keys may be in either style."""

    def field(holder: Body, name: str) -> Json:
        first, second = name.split("_")
        return holder.get(name) or holder.get(first + second.title())

    yield from messages_in(field(turn, "user_content"), "user")
    work = mapping(field(turn, "intermediate_data"))
    for event in objects(field(work, "invocation_events")):
        yield from messages_in(event.get("content"), "assistant")
    results = objects(field(work, "tool_responses"))
    for call in objects(field(work, "tool_uses")):
        yield {"role": "assistant", "tool_calls": [call]}
        own = (each for each in results if all(each.get(key) == call.get(key) for key in ("name", "id")))
        if result := next(own, None):
            results.remove(result)
            yield {"role": "tool", "content": result.get("response")}
    yield from messages_in(field(turn, "final_response"), "assistant") or [{"role": "assistant"}]


def logged_chat(record: Body, path: Path, line: int | None) -> Logged:
    id = next((as_text(record[key]) for key in _IDS if record.get(key) is not None), "")
    try:
        messages = chat_messages(record)
        if messages is None or len(objects(messages)) < len(messages):
            raise ValueError("It has no list of messages.")
        trace = trace_of(ResultRow(id or "-", messages=tuple(messages)), opening="")
    except (ValueError, InputError) as error:
        return Logged(path, line, id, Trace(), unreadable=str(error))
    last = messages[-1] if messages else {}
    is_result = any(each.get("type") == "tool_result" for each in objects(last.get("content")))
    last_word = text_of(last.get("content")) if last.get("role") == "user" and not is_result else ""
    tools = tuple(schemas_in(mapping(record.get("request")) or record))
    return Logged(path, line, id, trace, _has_failed(record), last_word, tools)


def _has_failed(record: Body) -> bool:
    marks = (record.get(key) for key in ("reward", "score"))
    return (
        any(record.get(key) is False for key in ("passed", "success"))
        or text(record.get("status")).lower().startswith(("fail", "error"))
        or bool(record.get("error"))
        or any(isinstance(each, int | float) and each < 1 for each in marks)
    )
