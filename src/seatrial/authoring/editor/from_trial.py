"""Turn a failed trial into a regression case."""

from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from seatrial.authoring.editor.editing import CaseEditor, WrittenCase
from seatrial.authoring.editor.written import as_written
from seatrial.core.base import Json, as_text, digest, given
from seatrial.core.case import Case
from seatrial.core.conversation import Turn
from seatrial.core.errors import InputError
from seatrial.core.expect import Expect
from seatrial.core.run import Run
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.history.current import current_trials
from seatrial.verdict.judge.judged import current_trial

TAG = "regression"


def add_from_trial(
    editor: CaseEditor,
    run: Run,
    case_id: str,
    repeat: int | None,
    *,
    id: str | None = None,
    **checks: Sequence[str],
) -> WrittenCase:
    """Save a failed trial as a new case. `checks`, such as `contains`, are added to the original's."""
    draft = draft_from_trial(editor, run, case_id, repeat)
    if id:
        draft["id"] = id
    expect = draft.setdefault("expect", {})
    expect |= {name: [*expect.get(name, ()), *more] for name, more in checks.items() if more}
    like = editor.editable.cases.get(case_id)
    return editor.save(draft, None, f"From case {case_id} of run {run.id}", like)


def draft_from_trial(editor: CaseEditor, run: Run, case_id: str, repeat: int | None) -> dict[str, Json]:
    """Draft a case from a trial: by default the first failed repeat.

    It has no checks if the original case was not stored.
    """
    store, editable = editor.store, editor.editable
    if repeat is None:
        repeat = next((each.result.repeat for each in current_trials(store, run, case_id, "failed")), 0)
    trial = current_trial(store, run, store.trial(run.id, case_id, repeat))
    if trial.result.status == "passed":
        raise InputError(
            f"Repeat {repeat} of case {case_id!r} passed in run {run.id}. Choose a trial that did not."
        )
    stored = store.case_of(run.id, case_id)
    case = _without_defaults(stored, editable.suite) if stored else Case(case_id, _opening(trial.trace))
    ids = (f"{case_id}-{TAG}{f'-{number}' if number > 1 else ''}" for number in count(1))
    case = replace(
        _scripted(case, trial.trace),
        id=next(each for each in ids if each not in editable.cases),
        tags=tuple(dict.fromkeys([*case.tags, TAG])),
    )
    draft: dict[str, Json] = as_written(case)
    if tools := _recorded_tools(trial.trace, case, editable.suite):
        draft["tools"] = draft.get("tools", {}) | tools
    return draft


def _without_defaults(case: Case, suite: Suite) -> Case:
    """Remove the suite's defaults from a stored case, since loading applies them again."""
    checks = given(case.expect)
    for name, shared in given(suite.expect).items():
        own = checks.get(name)
        if own == shared:
            del checks[name]
        elif isinstance(own, tuple) and own and own[: len(shared)] == shared:
            checks[name] = own[len(shared) :]
        elif name == "criteria" and own:
            checks[name] = own.removeprefix(f"{shared}\n")
    same = [
        name for name in ("timeout", "now", "rubric", "faults") if getattr(case, name) == getattr(suite, name)
    ]
    context = {key: each for key, each in case.context.items() if (key, each) not in suite.context.items()}
    return replace(case, expect=Expect(**checks), context=context, **dict.fromkeys(same))


def _opening(trace: Trace) -> str:
    request = trace.model_calls[0].request if trace.model_calls else None
    messages = request.get("messages") if isinstance(request, dict) else None
    listed = [each for each in messages if isinstance(each, dict)] if isinstance(messages, list) else []
    said = [each.get("content") for each in listed if each.get("role") == "user"]
    if not said:
        raise InputError(
            "This trial has no record of its input. Import its `messages` too, or write the case."
        )
    return as_text(said[-1])


def _scripted(case: Case, trace: Trace) -> Case:
    """Replace a simulated user with a script of what it said, since it would say something else next time."""
    if not (case.simulated_user and trace.conversation):
        return case
    checks = [turn.expect for turn in case.script]
    turns = [
        Turn(spoken.user if number else None, checks[number] if number < len(checks) else Expect())
        for number, spoken in enumerate(trace.conversation.turns)
    ]
    expect = replace(case.expect, min_satisfaction=None)
    if case.user_opens:
        said = trace.conversation.turns[0].user
        case = replace(
            case, input=(*case.messages, {"role": "user", "content": said}) if case.input else said
        )
    return replace(case, turns=tuple(turns), simulated_user=None, expect=expect)


def _recorded_tools(trace: Trace, case: Case, suite: Suite) -> dict[str, Json]:
    """Build mocks that answer as in the trial, for the tools that the suite lacks."""
    if any(world and world.interface for world in (suite.world, case.world)):
        return {}
    known = suite.tools_of(case)
    answers: dict[str, dict[str, Json]] = {}
    for call in trace.tool_calls:
        answered = (
            call.declared and not (call.rejected or call.fault) and (call.error or call.result is not None)
        )
        if answered and call.name not in known and isinstance(call.args, dict):
            answer = {"error": call.error} if call.error else {"returns": call.result}
            answers.setdefault(call.name, {}).setdefault(digest(call.args), {"args": call.args} | answer)
    return {name: {"responses": list(responses.values())} for name, responses in answers.items()}
