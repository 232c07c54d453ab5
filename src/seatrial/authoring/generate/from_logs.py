"""Turn logged conversations into cases that expect what production did."""

import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from rich.console import Console

from seatrial.authoring.generate.anonymizing import Anonymizer
from seatrial.authoring.generate.case_file import CaseFileWriter, Written, print_written
from seatrial.authoring.generate.script import (
    Call,
    Script,
    call_pattern,
    decisions_of,
    is_built_in,
    mocks_of,
    pattern_of,
    script_of,
)
from seatrial.authoring.generate.variety import Distinct, Sketch, varied, word_bits
from seatrial.authoring.snapshots.pseudonyms import pseudonym_key
from seatrial.core.base import Json, Record, as_text, digest
from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.matching.effects import changes_state
from seatrial.core.matching.json_schema import schema_violation, validate_schema
from seatrial.core.matching.names import gives_the_answer, hands_off
from seatrial.core.matching.values import CODE_KEY
from seatrial.core.ports import ToolSchema
from seatrial.core.text import counted, some_of
from seatrial.core.tools import Tool
from seatrial.files.text import input_error
from seatrial.interop.logs import Logged, read_logs
from seatrial.providers.api import text_of
from seatrial.providers.decoding import mapping, objects
from seatrial.report.terminal import plain

TAG = "from-logs"
WEAK_TAG = "answer-only"
_OFF_SCRIPT = "Done."
"""What a write returns for other arguments than production's. It succeeds, so that the checks count it."""
_MOST_LABELS = 20
"""A field with more different words than this holds no label."""
_REASONS = {
    "failed": "marked as failed",
    "duplicate": "near-duplicates",
    "known": "in the suite already",
    "not_chosen": "beyond --count",
    "unreadable": "unreadable",
    "invalid": "refused by the suite",
}
_SQL_READ = re.compile(r"(?is)\s*(?:select|with|show|explain)\b(?!.*\b(?:insert|update|delete|drop|into)\b)")
_FAREWELL = re.compile(r"(?i)thank|bye\b|that(?:['’]s| is| will be) (?:all|it)|\bstop\b")
_REQUEST = re.compile(r"(?i)\?|\b(?:yes|please|go ahead|confirm|proceed|do it)\b")


class FromLogs(Written, frozen=True):
    """What `cases_from_logs` read, left out and wrote."""

    conversations: int
    left_out: dict[str, int]
    """By reason."""
    examples: dict[str, str]
    """The first conversation that was unreadable or invalid, and why."""
    writes: list[str]
    """The tools that were taken to change state."""
    missing_tools: list[str]
    """The tools that the logs call and the suite lacks."""
    answer_only: int
    """How many cases expect no particular call or decision."""
    replaced: dict[str, int]
    """By kind, how many personal details and secrets were replaced."""
    sources: dict[str, str]
    """For each case, where its conversation is."""


class _Conversation(Record, frozen=True):
    script: Script
    is_whole: bool
    """Whether the log shows all that the agent did about the last message."""
    offered: tuple[ToolSchema, ...]
    decisions: dict[str, bool | str]


class _Kept(NamedTuple):
    id: str
    place: str
    packed: bytes
    """The `_Conversation`, compressed, since thousands wait until all are read."""


class _Writes:
    """Decides which calls change state: as the user says, else by the tool's route, else by its name."""

    def __init__(self, tools: Mapping[str, Tool], named: Collection[str]) -> None:
        self._tools, self._named = tools, named

    def __call__(self, call: Call) -> bool:
        if self._named:
            return call.name in self._named
        if is_built_in(call, self._tools):
            return False
        tool = self._tools.get(call.name, Tool())
        if tool.safe_to_call or (tool.route or "").upper().startswith(("GET", "HEAD")):
            return False
        code = [each for key, each in call.args.items() if CODE_KEY.search(key) and isinstance(each, str)]
        if code and all(map(_SQL_READ.match, code)):
            return False
        return (tool.route or "").upper().startswith(("PUT", "PATCH", "DELETE")) or changes_state(call.name)


def cases_from_logs(
    writer: CaseFileWriter,
    logs: Path,
    *,
    count: int | None = None,
    writes: Collection[str] = (),
    keep_personal_data: bool = False,
) -> FromLogs:
    """Write a case for each distinct conversation that went well, or for a varied `count` of them."""
    drafting = _Drafting(writer, writes, keep_personal_data)
    for logged in read_logs(logs):
        drafting.read(logged)
    for name in set(writes) - (known := drafting.called | writer.suite.tools.keys()):
        raise InputError(f"--writes names {name!r}, which the logs never call.{did_you_mean(name, known)}")
    comment = "Made from logs by `seatrial generate`. Names in free text may remain: read before you commit."
    written = writer.write(drafting.cases(count, logs), comment)
    return FromLogs(
        **msgspec.structs.asdict(written),
        conversations=drafting.total,
        left_out=dict(+drafting.left_out),
        examples=drafting.examples,
        writes=sorted(drafting.written),
        missing_tools=sorted(drafting.called - drafting.handoffs - writer.suite.tools.keys()),
        answer_only=drafting.answer_only,
        replaced=dict(drafting.replaced),
        sources=drafting.sources,
    )


class _Drafting:
    """Reads every conversation first, since a case forbids the writes that only others made."""

    def __init__(self, writer: CaseFileWriter, writes: Collection[str], keep_personal_data: bool) -> None:
        self.total = self.answer_only = 0
        self.left_out: Counter[str] = Counter()
        self.replaced: Counter[str] = Counter()
        self.examples: dict[str, str] = {}
        self.sources: dict[str, str] = {}
        self.called: set[str] = set()
        self.handoffs: set[str] = set()
        self._words: dict[str, Counter[str]] = {}
        """By field of the answer, how many conversations gave each word. The blank one stands for any other text."""
        self._writer, self._tools = writer, writer.suite.tools
        self._is_write = _Writes(self._tools, writes)
        self._seen_writing: set[str] = set()
        self._guessed = {name for name in self._tools if self._is_write(Call(name, {}))}
        self._also_read: set[str] = set()
        self._key, self._keep_personal_data = pseudonym_key(), keep_personal_data
        self._public = as_text([writer.suite.expect, writer.suite.context])
        self._known = {case.id for case in writer.suite.cases}
        self._distinct = Distinct()
        self._kept: list[_Kept] = []
        self._sketches: list[Sketch] = []

    @property
    def written(self) -> set[str]:
        return self._seen_writing | (self._guessed - self.called)

    def read(self, logged: Logged) -> None:
        self.total += 1
        trace, script = logged.trace, script_of(logged.trace)
        made = [(call, self._is_write(call)) for call in script.calls]
        for call, is_write in made:
            self.called.add(call.name)
            if is_built_in(call, self._tools):
                self.handoffs.add(call.name)
            (self._seen_writing if is_write else self._also_read).add(call.name)
        if logged.failed:
            self.left_out["failed"] += 1
            return
        if problem := _why_unusable(logged, script):
            self.left_out["unreadable"] += 1
            self.examples.setdefault("unreadable", f"{logged.place}: {problem}")
            return
        decisions = self._decisions(logged)
        outcomes = frozenset([*((call.name, call.failed) for call, _ in made), *decisions.items()])
        actions = outcomes, sum(write for _, write in made)
        sketch = Sketch(actions, word_bits(script.said), word_bits(map(as_text, trace.replies)))
        if not self._distinct.add(sketch):
            self.left_out["duplicate"] += 1
            return
        if last := logged.last_word.strip():
            script.said.append(last)
            is_whole = bool(_FAREWELL.search(last) and not _REQUEST.search(last))
        else:
            asked = (call.name for step in trace.model_calls[-1:] for call in step.requested)
            ends_in_call = not all(map(gives_the_answer, asked))
            is_whole = not ends_in_call or bool(made and made[-1][1] and made[-1][0].result is not None)
        ranked = sorted(made, key=lambda each: (not each[1], each[0].is_handoff))
        main = ranked[0][0].name if ranked else "chat"
        id = f"{re.sub(r'[^a-z0-9]+', '-', main.lower()).strip('-')[:40] or 'log'}-{digest(script)[:8]}"
        if id in self._known:
            self.left_out["known"] += 1
            return
        self._known.add(id)
        packed = zlib.compress(
            msgspec.json.encode(_Conversation(script, is_whole, logged.tools, decisions)), 1
        )
        self._kept.append(_Kept(id, logged.place, packed))
        self._sketches.append(sketch)

    def _decisions(self, logged: Logged) -> dict[str, bool | str]:
        """Return the answer's fields that may be decisions. There are none if the log lacks the last answer."""
        found = {} if logged.last_word.strip() else decisions_of(logged.trace)
        for field, value in list(found.items()):
            if isinstance(value, str):
                words = self._words.setdefault(field, Counter())
                words[value if len(words) < _MOST_LABELS or value in words else ""] += 1
                if "" in words:
                    del found[field]
        return found

    def _is_decision(self, field: str, value: bool | str) -> bool:
        """A word is a label if its field keeps to a few, which come again and again."""
        words = self._words.get(field, Counter())
        return isinstance(value, bool) or ("" not in words and 2 * len(words) <= words.total())

    def cases(self, count: int | None, logs: Path) -> Iterator[dict[str, Json]]:
        for index in varied(self._sketches) if count else range(len(self._kept)):
            kept = self._kept[index]
            conversation = msgspec.json.decode(zlib.decompress(kept.packed), type=_Conversation)
            anonymizer = Anonymizer(self._key, self._public, only_secrets=self._keep_personal_data)
            script, decisions = anonymizer.conversation(conversation.script, conversation.decisions)
            case = self._case(kept.id, script, msgspec.structs.replace(conversation, decisions=decisions))
            try:
                self._writer.load(case)
            except InputError as error:
                self.left_out["invalid"] += 1
                self.examples.setdefault("invalid", f"{kept.place}: {error}")
                continue
            self.replaced += anonymizer.found
            self.answer_only += WEAK_TAG in case["tags"]
            self.sources[kept.id] = kept.place
            yield case
            if len(self.sources) == count:
                break
        self.left_out["not_chosen"] = len(self._kept) - len(self.sources) - self.left_out["invalid"]
        if not self.sources:
            why = " ".join([_left_out(self.left_out), *self.examples.values()]).strip()
            raise input_error(logs, None, f"No conversation can become a case. {why or 'None was found.'}")

    def _case(self, id: str, script: Script, conversation: _Conversation) -> dict[str, Json]:
        writes = [call for call in script.calls if self._is_write(call)]
        calls = [call_pattern(call) for call in writes if not call.failed] or self._lookups(script)
        expect: dict[str, Json] = {"calls": calls} if calls else {"must_complete": True}
        decided = {
            field: {"const": value}
            for field, value in conversation.decisions.items()
            if self._is_decision(field, value)
        }
        if decided:
            expect["json_schema"] = {"type": "object", "properties": decided, "required": list(decided)}
        if conversation.is_whole:
            # The count of a tool that also reads, such as one for SQL, says nothing of its writes.
            counts = Counter(call.name for call in writes if not call.error)
            limited = sorted(self.written - self._also_read)
            tried = {call.name for call in writes}
            # A refusal that is a result and no error counts under `at_most`, which leaves room for a wrong write.
            refused = {call.name for call in writes if call.failed and not call.error and call.args}
            expect |= {
                "forbidden_calls": [
                    *(name for name in limited if name not in tried),
                    *(_other_than(name, writes) for name in limited if name in refused),
                ],
                "rules": [{"call": name, "at_most": counts[name]} for name in limited if name in tried],
            }
        case = {"id": id, "tags": [TAG] if calls or decided else [TAG, WEAK_TAG], **script.input_and_turns}
        case["expect"] = {name: value for name, value in expect.items() if value}
        if tools := self._mocks(script, conversation.offered):
            case["tools"] = tools
        return case

    def _lookups(self, script: Script) -> list[Json]:
        """With no write to expect, expect the reads of what the user named, or else the first tool that was used."""
        said = " ".join(script.said).lower()
        reads = [call for call in script.calls if not (call.failed or self._is_write(call))]
        # A handoff is only the way to a tool, and a later turn may need none or another.
        reads = [call for call in reads if not is_built_in(call, self._tools)] or reads
        named = (
            call_pattern(call)
            for call in reads
            if call.args
            and all(
                isinstance(each, str) and " " not in each and each.lower() in said
                for each in call.args.values()
            )
        )
        return list({digest(each): each for each in named}.values()) or [call.name for call in reads[:1]]

    def _mocks(self, script: Script, offered: tuple[ToolSchema, ...]) -> dict[str, Json]:
        mocks = mocks_of(script.calls, self._is_write, self._tools)
        for call in (each for each in script.calls if not is_built_in(each, self._tools)):
            shared = self._tools.get(call.name)
            if self._is_write(call) and not (shared and (shared.function or shared.returns is not None)):
                mocks.setdefault(call.name, {"extends": True} if shared else {})["returns"] = _OFF_SCRIPT
            elif not shared:
                mocks.setdefault(call.name, {})
        for tool in offered:
            is_frameworks = tool.name in self.handoffs or hands_off(tool.name) or gives_the_answer(tool.name)
            if tool.name not in self._tools and not is_frameworks:
                mocks[tool.name] = _described(tool, script.calls) | mocks.get(tool.name, {})
        return mocks


def _other_than(name: str, writes: list[Call]) -> dict[str, Json]:
    given = (
        {key: each for key, each in call.args.items() if each is not None}
        for call in writes
        if call.name == name
    )
    return {"tool": name, "args": {"$not": list({digest(each): pattern_of(each) for each in given}.values())}}


def _why_unusable(logged: Logged, script: Script) -> str | None:
    trace = logged.trace
    if logged.unreadable or trace.gaps:
        return logged.unreadable or trace.gaps[0].reason
    if garbled := next((each for each in trace.tool_calls if not isinstance(each.args, dict)), None):
        return f"The arguments of {garbled.name} are not a JSON object."
    requests = (objects(mapping(each.request).get("messages")) for each in trace.model_calls)
    for content in (
        each.get("content") for request in requests for each in request if each.get("role") == "user"
    ):
        if not text_of(content).strip() or any("text" not in part for part in objects(content)):
            return "A message of the user's is empty, or holds an image or a file."
    return None if script.said else "It has no text of the user's with a reply."


def _described(tool: ToolSchema, calls: list[Call]) -> dict[str, Json]:
    """Leave out a schema that would refuse what production accepted."""
    described: dict[str, Json] = {"description": tool.description} if tool.description else {}
    with suppress(ValueError):
        validate_schema(tool.parameters)
        own = (call for call in calls if call.name == tool.name)
        if tool.parameters and not any(schema_violation(tool.parameters, call.args) for call in own):
            described["parameters"] = tool.parameters
    return described


def _left_out(counts: Mapping[str, int]) -> str:
    parts = [f"{counts[reason]:,} {words}" for reason, words in _REASONS.items() if counts.get(reason)]
    return f"Left out: {', '.join(parts)}." if parts else ""


def print_from_logs(console: Console, done: FromLogs) -> None:
    lines = [f"Read {counted(done.conversations, 'conversation')}. {_left_out(done.left_out)}".strip()]
    lines += [f"The first {reason} one is {example}" for reason, example in done.examples.items()]
    if done.writes or done.missing_tools:
        lines.append(f"Tools that change state: {', '.join(done.writes) or 'none'}. --writes names others.")
    if done.missing_tools:
        lines.append(
            f"The suite lacks {some_of(done.missing_tools)}. The cases offer them as mocks. If the agent has its own, "
            "add each to the suite with `replaces` or `route`, and generate again."
        )
    if done.answer_only:
        lines.append(
            f"Tagged {WEAK_TAG}: {counted(done.answer_only, 'case')} that any answer passes. Add checks."
        )
    kinds = ", ".join(f"{kind.replace('_', ' ')} {count:,}" for kind, count in sorted(done.replaced.items()))
    lines.append(f"Replaced: {kinds or 'nothing'}. Names in free text may remain: read before you commit.")
    for line in lines:
        console.print(plain(line))
    print_written(console, done)
