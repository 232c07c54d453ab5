"""Print one trial's trace in a terminal, step by step."""

from collections.abc import Iterator

import msgspec
from rich.console import Console
from rich.text import Text

from seatrial.core.base import Json, as_text
from seatrial.core.case import Case
from seatrial.core.score import Trial, check_label
from seatrial.core.trace import Event, ModelCall, Step, ToolCall, Trace
from seatrial.core.world import Change
from seatrial.report.format import dollars, duration
from seatrial.report.terminal import headless_table, open_console, plain, status, table

_MOST_CHARACTERS = 2000
_LABEL_WIDTH = 15
_MOST_FILES = 50
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


def print_trial(console: Console, trial: Trial, case: Case | None) -> None:
    trace = trial.trace
    console.print(_title(trial))
    steps = headless_table()
    for message in case.messages if case else ():
        steps.add_row(plain(str(message.get("role")), "cyan"), _shortened(message.get("content")))
    work = (
        _dialogue(trace, opened=bool(case and not case.user_opens))
        if trace.conversation
        else _numbered(trace, case)
    )
    for row in (*work, *_outcome(trace)):
        steps.add_row(*row)
    if trace.log:
        steps.add_row(Text("printed", "dim"), plain(trace.log[-_MOST_CHARACTERS:].rstrip(), "dim"))
    console.print(steps)
    _print_checks(console, trial)


class LiveTrace:
    """Prints a trace on standard error, a row at a time while the trial runs."""

    def __init__(self, case: Case, repeat: int) -> None:
        self._console = open_console(stderr=True)
        self._console.print(plain(f"{case.id}, repeat {repeat}", "bold"))
        if not case.user_opens:
            self._row(Text("user", "cyan"), _shortened(case.text))

    def stepped(self, step: Step) -> None:
        # Turn numbers are left out: a tool call is matched to its turn only in the finished trace.
        self._row(*_step(step, ""))

    def printed(self, lines: str) -> None:
        self._row(Text("printed", "dim"), plain(lines.removesuffix("\n"), "dim"))

    def ended(self, trial: Trial) -> None:
        trace = trial.trace
        if trace.conversation or trace.events or any(not call.served for call in trace.tool_calls):
            # The user's turns, and the agent's own tools, are put in order only in the finished trace.
            print_trial(self._console, trial, None)
            return
        for row in _outcome(trace):
            self._row(*row)
        self._console.print(_title(trial))
        _print_checks(self._console, trial)

    def _row(self, label: Text, content: Text) -> None:
        for line in content.split(allow_blank=True):
            label.align("left", _LABEL_WIDTH)
            self._console.print(label + line, soft_wrap=True)
            label = Text()


def _title(trial: Trial) -> Text:
    result, trace = trial.result, trial.trace
    title = plain(f"{result.case}, repeat {result.repeat}: ", "bold") + status(result.status)
    return title + Text(f" ({duration(trace.latency_ms)}, {dollars(trace.cost_usd)})", "dim")


def _print_checks(console: Console, trial: Trial) -> None:
    if trial.scores:
        checks = table("Check", "Dimension", "Status", "Why")
        for score in trial.scores:
            checks.add_row(
                plain(check_label(score.check), most=60),
                plain(score.dimension),
                status(score.status),
                _shortened(score.reason),
            )
        console.print()
        console.print(checks)
    console.print()


def _outcome(trace: Trace) -> Iterator[tuple[Text, Text]]:
    if trace.ending != "completed":
        yield Text(trace.ending, "red"), _shortened(trace.detail)
    elif not trace.conversation:
        yield Text("answer", "cyan"), _shortened(trace.output)
    for change in trace.world.changes if trace.world else ():
        yield Text("changed", "blue"), _shortened(_change(change))
    yield from _workspace(trace)
    for gap in trace.gaps:
        yield Text("not seen", "dim"), _shortened(gap.reason, "dim")


def _workspace(trace: Trace) -> Iterator[tuple[Text, Text]]:
    if record := trace.workspace:
        for change in record.changes[:_MOST_FILES]:
            lines = _shortened(change.diff.removesuffix("\n")).split() if change.diff else ()
            for line in lines:
                line.stylize(_DIFF_STYLES.get(line.plain[:1], ""))
            yield Text("file", "blue"), Text("\n").join([plain(change.summary, "bold"), *lines])
        if (more := len(record.changes) - _MOST_FILES) > 0:
            yield Text("file", "blue"), Text(f"… {more:,} more; --json has them all", "dim")
        if record.unshown:
            yield Text("not seen", "dim"), _shortened(record.unshown, "dim")
        elif not record.changes:
            yield Text("file", "blue"), Text("none changed", "dim")
    if (result := trace.verification) and result.report:
        yield Text("verifier", "blue"), plain(result.report[-_MOST_CHARACTERS:], "dim")


def _numbered(trace: Trace, case: Case | None) -> Iterator[tuple[Text, Text]]:
    given = [each.get("content") for each in case.messages] if case else []
    for step in trace.steps_and_events():
        for message in step.heard if isinstance(step, ModelCall) else ():
            if message.get("content") in given:  # It has been printed already.
                given.remove(message.get("content"))
            else:
                yield plain(message["role"], "cyan"), _shortened(message.get("content"))
        yield _step(step, "" if isinstance(step, Event) else f"turn {step.turn} ")


def _dialogue(trace: Trace, opened: bool) -> Iterator[tuple[Text, Text]]:
    """Yield a conversation's rows. `opened` means that the first message has been printed already."""
    for number, (turn, part) in enumerate(trace.by_turn(), 1):
        if number > 1 or not opened:
            yield Text(f"user {number}{' (simulated)' * turn.simulated}", "cyan"), _shortened(turn.user)
        for step in part.steps_and_events():
            yield _step(step, "  ")
        if turn.answered:
            yield (
                Text(f"agent {number}", "cyan"),
                _shortened(turn.reply) + Text(f" ({duration(turn.latency_ms)})", "dim"),
            )
    if (talk := trace.conversation) and talk.satisfaction:
        cost = Text(f" (the simulated user cost {dollars(talk.user_cost_usd)})", "dim")
        yield Text("satisfaction", "cyan"), _shortened(f"{talk.satisfaction} of 5. {talk.comment}") + cost


def _step(step: Step | Event, lead: str) -> tuple[Text, Text]:
    if isinstance(step, Event):
        return Text(f"{lead}{step.kind}", "yellow"), _shortened(step.summary)
    if isinstance(step, ModelCall):
        return Text(f"{lead}model", "magenta"), _model_call(step)
    return Text(f"{lead}tool", "blue"), _tool_call(step)


def _model_call(call: ModelCall) -> Text:
    usage = call.usage
    tokens = f"{usage.total_input:,} tokens in, {usage.total_output:,} out" if usage else "tokens unknown"
    lines = [plain(f"{call.model}: {duration(call.duration_ms)}, {tokens}, {dollars(call.cost_usd)}", "dim")]
    if call.text:
        lines.append(_shortened(call.text))
    lines += [_shortened(f"asks for {_signature(asked.name, asked.args)}") for asked in call.requested]
    if call.error:
        lines.append(_shortened(f"error: {call.error}", "red"))
    return Text("\n").join(lines)


def _tool_call(call: ToolCall) -> Text:
    if call.turned_down:
        return _shortened(f"{_signature(call.name, call.args)} (turned down by the agent)", "bold")
    origin = " (the agent's own tool)" if not call.served else "" if call.declared else " (not declared)"
    origin += f" (injected fault: {call.fault})" if call.fault else ""
    answer = (
        _shortened(f"error: {call.error}", "red")
        if call.error
        else _shortened(f"gave {as_text(call.result)}")
    )
    return Text("\n").join([_shortened(_signature(call.name, call.args) + origin, "bold"), answer])


def _change(change: Change) -> str:
    row, before, after = f"{change.table}[{change.row}]", change.before, change.after
    if before is None or after is None:
        return f"{row} removed" if after is None else f"{row} added: {as_text(after)}"
    fields = (name for name in before | after if before.get(name) != after.get(name))
    return f"{row} " + ", ".join(f"{name}: {before.get(name)!r} to {after.get(name)!r}" for name in fields)


def _signature(name: str, args: Json) -> str:
    if not isinstance(args, dict):
        return f"{name}({as_text(args)})"
    return (
        f"{name}({', '.join(f'{key}={msgspec.json.encode(value).decode()}' for key, value in args.items())})"
    )


def _shortened(value: Json, style: str = "") -> Text:
    text = as_text(value)
    shown = plain(text[:_MOST_CHARACTERS], style)
    if len(text) > _MOST_CHARACTERS:
        shown.append(f" … {len(text) - _MOST_CHARACTERS:,} more characters; --json has them all", "dim")
    return shown
