"""Format a case and its trace as the text that a judge reads."""

import dataclasses
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

from msgspec import UNSET
from msgspec.structs import replace

from seatrial.core.base import Json, as_text, digest
from seatrial.core.case import Case
from seatrial.core.matching.reading import answer_in, contains_folded
from seatrial.core.matching.text import fold, letters, searchable
from seatrial.core.printed import as_printed, without_logging
from seatrial.core.text import one_line
from seatrial.core.trace import ToolCall, Trace, dialogue_of, line
from seatrial.scoring.judge.excerpts import excerpts
from seatrial.scoring.judge.prompted import Attachments, prompted, texts_in

_CHARACTERS_A_TOKEN = 4
_SHORTEST_RESULT = 200
_SHORTEST_DRAFT = 20
_MARK = re.compile(r"\[(image|document) \d+\]")
_SOURCES = {
    "system": "System prompt",
    "developer": "System prompt",
    "tool": "From a tool",
    "context": "The task's context",
    "printed": "All that the agent printed, with its logging",
}
_NO_CHANGES = "The agent changed no file."
_LONGEST_TRACE = 400_000
"""Characters. More would overflow most judges, and to cut a call or the answer could hide a mistake."""


@dataclass(frozen=True)
class Evidence:
    """What a judge is shown: the task, the reference answer, the background, the tool calls and the answer."""

    task: str
    reference: str
    steps: tuple[str, ...]
    answer: str
    shortened: bool
    background: str = ""
    """What the agent gave its models, and what was left out of the task and the results."""
    images: tuple[str, ...] = ()
    """URLs, in the order of their marks."""
    missing: str = ""
    """Why the judge cannot be shown all that it needs, and the fix."""
    sure_answer: str | None = None
    """The answer without the lines that may be logging, if it has any."""
    whole: "Evidence | None" = None
    """The same work with its attachments as text, if it has any."""
    remarks: str = ""
    """What the agent's model said with its tool calls, which the user may have seen."""
    files: str = ""
    """What the agent changed in its workspace, if it had one."""

    @property
    def has_background(self) -> bool:
        return bool(self.background or self.images)

    @cached_property
    def work_digest(self) -> str:
        """Identifies the task and what the agent did, however it was prompted. A person's label follows this."""
        work = self.whole or self
        return digest([work.task, work.reference, work.steps, work.answer, *filter(None, [work.files])])

    @cached_property
    def digest(self) -> str:
        """Identifies all that a judge's votes rest on."""
        # Labels were kept before judges read the remarks, so those stay out of `work_digest`.
        work = digest([self.work_digest, self.remarks]) if self.remarks else self.work_digest
        if not self.has_background and self.sure_answer is None:
            return work
        return digest([work, self.background, self.images, self.sure_answer])

    @property
    def malformed(self) -> str | None:
        """Why this trial cannot be judged, or None."""
        if not self.steps and not self.answer.strip() and self.files in ("", _NO_CHANGES):
            return "the agent gave no answer and called no tool"
        if (length := sum(map(len, (self.answer, self.remarks, *self.steps)))) > _LONGEST_TRACE:
            return f"the answer and calls run to {length:,} characters, and the limit is {_LONGEST_TRACE:,}"
        return None

    def in_trace(self, quote: str) -> bool:
        return contains_folded(self._trace_text, _plain(quote))

    def in_task(self, quote: str) -> bool:
        """Whether `quote` is in what a judge may cite, though it cannot support a pass."""
        return any(
            contains_folded(_plain(each), _plain(quote)) for each in (self.task, self.background, self.answer)
        )

    @cached_property
    def _trace_text(self) -> str:
        answer = self.answer if self.sure_answer is None else self.sure_answer
        return "\n".join(map(_plain, (*self.steps, self.remarks, answer, *filter(None, [self.files]))))


def _plain(text: str) -> str:
    """Normalise spacing, case and JSON's escapes, in which a faithful quotation may differ from its source."""
    return " ".join(fold(text).replace("\\n", " ").replace('\\"', '"').split())


def gather(case: Case, trace: Trace, trace_tokens: int) -> Evidence:
    """Build a trial's evidence. The task, the background and the calls each get about `trace_tokens` tokens."""
    room = trace_tokens * _CHARACTERS_A_TOKEN
    attachments = Attachments()
    asked_with = (
        case.text if isinstance(case.input, str | dict) and not case.attachments else case.messages_sent
    )
    task = asked_with if isinstance(asked_with, str) else attachments.marked(asked_with)
    # A tool's result may only describe a file. If a model is given the file itself, its request shows that.
    calls = [
        replace(call, result=attachments.marked(call.result, only_images=True)) for call in trace.tool_calls
    ]
    work, cut = _work(case, task, calls, trace, room)
    # Labels are kept under the digest of the work with its attachments in place.
    whole = work
    if attachments.images or attachments.missing:
        whole = _work(case, asked_with, trace.tool_calls, trace, room)[0]

    given = list(texts_in(task, "user"))
    if case.context:
        given.append(("context", one_line(case.context)))
    users: list[str] = []
    found = [("tool", searchable(call.result)) for call in cut if call.error is None]
    partly_shown = len(found)
    if len(_task(case, task)) > room:
        unread = [(role, text) for role, text in given if text not in work.task]
        users = [line("The user's message, in full", text) for role, text in unread if role == "user"]
        found += [(role, text) for role, text in unread if role != "user"]
    prompts = prompted(trace.model_calls, attachments)
    if dialogue := _imported_dialogue(trace, attachments):
        users += dialogue
        prompts = [
            (role, text) for role, text in prompts if role != "user" or line("The user", text) not in dialogue
        ]
    found += _further(prompts, [text for _, text in given], calls, trace)
    if (printed := as_printed(trace)) is not trace:
        found.append(("printed", as_text(printed.said)))

    done = "\n".join([searchable(trace.said), *(searchable(call.args) for call in calls)])
    asked = f"{work.task}\n{work.reference}\n{case.expect.criteria or ''}"
    texts = [text for _, text in found]
    kept, needed = excerpts(texts, room, done, asked, partly_shown)
    # Each on one line, so that no text can pose as another's source.
    lines = [
        line(_SOURCES.get(role, "Given to the agent's model"), text)
        for (role, _), text in zip(found, kept, strict=True)
        if text
    ]
    if any(gap.subject == "transcript" for gap in trace.gaps):
        lines.append("Some of the agent's calls could not be recorded.")
    missing = attachments.missing
    if needed > room:
        missing = (
            "the passages of the agent's prompts and documents that bear on its answer do not fit. "
            f"Set `judge: {{trace_tokens: {math.ceil(needed / _CHARACTERS_A_TOKEN / 1000) * 1000}}}` or more"
        )
    if sum(map(len, users)) > _LONGEST_TRACE:
        missing = f"the user's messages run to more than {_LONGEST_TRACE:,} characters"
    if trace.workspace and trace.workspace.unshown:
        missing = f"{trace.workspace.unshown}. Have the agent write what it builds outside the workspace"
    sure = without_logging(trace)
    return dataclasses.replace(
        work,
        shortened=work.shortened or kept != texts,
        background="\n".join([*users, *lines]),
        images=tuple(attachments.images),
        missing=missing,
        sure_answer=_answer(sure) if sure else None,
        whole=None if whole is work else whole,
        remarks="\n".join(_remarks(trace)),
    )


def _imported_dialogue(trace: Trace, attachments: Attachments) -> list[str]:
    """Set out in order a transcript whose replies were joined into one answer, if the user spoke more than once.

    The user's messages are whole. The replies are not, since the answer has them.
    """
    lines, calls, reply, went_on = ["The conversation, in order:"], 0, "", False
    for step in () if trace.conversation else trace.steps:
        if isinstance(step, ToolCall):
            calls += 1
            lines.append(f"The agent's tool call {calls}")
            continue
        said = [text for role, text in texts_in(attachments.marked(step.heard), "") if role == "user"]
        went_on = went_on or bool(said and reply and reply in trace.text)
        reply = step.text or reply
        lines += [line("The user", text) for text in said]
        if step.text:
            lines.append(line("The agent", _shortened(step.text, _SHORTEST_RESULT)))
    return lines if went_on else []


def _remarks(trace: Trace) -> Iterator[str]:
    """Yield a line for each text that the user may have seen beside the replies, without its reasoning."""
    calls, replies = 0, {as_text(reply).strip() for reply in trace.replies}
    for step in trace.steps:
        if isinstance(step, ToolCall):
            calls += 1
        elif step.text and (step.requested or step.maybe_shown):
            text = as_text(answer_in(step.text)).strip()
            if text and text not in replies:
                yield line(f"After tool call {calls}" if calls else "At the start", text)


def _work(
    case: Case, given: Json, calls: list[ToolCall], trace: Trace, room: int
) -> tuple[Evidence, list[ToolCall]]:
    """Format the task, the calls and the answer. Also return the calls whose results had to be shortened."""
    answer = _answer(trace)
    # Each on one line, so that nothing inside a call can pose as another step.
    headings = [
        f"{number}. {one_line(call.name)} with {one_line(call.args)}" for number, call in enumerate(calls, 1)
    ]
    results = [_outcome(call) for call in calls]
    longest = _fair_share([len(each) for each in results], room - len(answer) - sum(map(len, headings)))
    steps = (
        f"{head}\n   {_shortened(result, longest)}" for head, result in zip(headings, results, strict=True)
    )
    cut = [call for call, result in zip(calls, results, strict=True) if len(result) > longest]
    task = _task(case, given)
    shortened = len(task) > room or bool(cut)
    work = Evidence(_shortened(task, room), _reference(case), tuple(steps), answer, shortened)
    return dataclasses.replace(work, files=_files(trace)), cut


def _files(trace: Trace) -> str:
    """Every line of a diff starts with a mark, so none can pose as another file's heading."""
    if not trace.workspace:
        return ""
    changes = (f"{line('File', each.summary)}\n{each.diff}" for each in trace.workspace.changes)
    return "".join(changes).rstrip("\n") or _NO_CHANGES


def _answer(trace: Trace) -> str:
    if trace.conversation:
        return dialogue_of(trace)
    return trace.output or "" if isinstance(trace.output, str | None) else one_line(trace.output)


def _further(
    prompts: list[tuple[str, str]], task: list[str], calls: list[ToolCall], trace: Trace
) -> Iterator[tuple[str, str]]:
    """Yield what the agent gave its models beyond the task, the tools' results and the models' own replies."""
    turns = trace.conversation.turns if trace.conversation else ()
    replies = [call.text.strip() for call in trace.model_calls]
    known = {each.strip() for each in (*task, *replies, *(turn.user for turn in turns))}
    known.update(as_text(turn.reply).strip() for turn in turns)
    results = {letters(text) for call in calls for text in (as_text(call.result), call.error or "")}
    results.update(letters(text) for call in calls for _, text in texts_in(call.result, ""))
    # A draft that is fed back to the model must not come to look like a source for itself.
    marks = {each: "[a reply of the agent's model]" for each in replies if len(each) >= _SHORTEST_DRAFT}
    marks |= {each: "[the task's text]" for each in task if len(each) >= _SHORTEST_RESULT}
    for role, text in prompts:
        if text.strip() in known or (role == "tool" and letters(text) in results) or _MARK.fullmatch(text):
            continue
        yield role, reduce(lambda marked, each: marked.replace(*each), marks.items(), text)


def _outcome(call: ToolCall) -> str:
    if call.error is not None:
        return f"failed: {one_line(call.error)}"
    if not call.served and call.result is None:
        return "was requested by the agent's model; no result was seen"
    return f"returned {one_line(call.result)}"


def _fair_share(lengths: list[int], room: int) -> int:
    """Return the length to cut results to so that they fit in `room`. Short ones leave room for long ones."""
    for done, length in enumerate(sorted(lengths)):
        share = room // (len(lengths) - done)
        if length > share:
            return max(share, _SHORTEST_RESULT)
        room -= length
    return max(lengths, default=0)


def _shortened(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    tail = length // 3
    return f"{text[: length - tail]} [{len(text) - length} characters left out] {text[len(text) - tail :]}"


def _task(case: Case, given: Json) -> str:
    lines = [given] if isinstance(given, str) else [f"{each.get('role')}: {_said(each)}" for each in given]
    if case.simulated_user:
        goal = case.simulated_user.goal
        lines.append(f"The user's goal, of which the agent knew only what the user said: {goal}")
    if case.context:
        lines.append(f"Context: {one_line(case.context)}")
    if case.now:
        lines.append(f"Current time: {case.now.isoformat()}")
    return "\n".join(lines)


def _said(message: dict[str, Json]) -> str:
    return " ".join(as_text(message[key]) for key in ("content", "tool_calls") if message.get(key))


def _reference(case: Case) -> str:
    expect = case.expect
    wanted = {
        "Answer": None if expect.equals is UNSET else expect.equals,
        "Mentions": expect.contains or None,
        "States the number": expect.number and expect.number.value,
        "Tool calls": expect.calls,
    }
    return "\n".join(f"{label}: {one_line(value)}" for label, value in wanted.items() if value is not None)
