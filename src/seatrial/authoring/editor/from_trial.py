"""Turn a failed trial into a regression case."""

from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from seatrial.authoring.editor.editing import CaseEditor, WrittenCase
from seatrial.authoring.editor.written import as_written
from seatrial.authoring.generate.anonymizing import Anonymizer
from seatrial.authoring.generate.script import Call, mocks_of, script_of
from seatrial.authoring.snapshots.pseudonyms import pseudonym_key
from seatrial.core.base import Json, as_text
from seatrial.core.case import Case
from seatrial.core.conversation import Turn
from seatrial.core.errors import InputError
from seatrial.core.expect import Expect
from seatrial.core.faults import Faults
from seatrial.core.matching.effects import changes_state
from seatrial.core.run import Run
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.history.current import current_trials
from seatrial.suites.defaults import without_defaults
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
    draft = draft_from_trial(editor, run, case_id, repeat, checks.get("contains", ()))
    if id:
        draft["id"] = id
    expect = draft.setdefault("expect", {})
    expect |= {name: [*expect.get(name, ()), *more] for name, more in checks.items() if more}
    like = editor.editable.cases.get(case_id)
    return editor.save(draft, None, f"From case {case_id} of run {run.id}", like)


def draft_from_trial(
    editor: CaseEditor, run: Run, case_id: str, repeat: int | None, kept: Sequence[str] = ()
) -> dict[str, Json]:
    """Draft a case from a trial: by default the first failed repeat.

    It has no checks if the original case was not stored. Personal details in an imported trial are replaced,
    except those that the suite or `kept` has.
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
    case = without_defaults(stored, editable.suite) if stored else Case(case_id, "")
    ids = (f"{case_id}-{TAG}{f'-{number}' if number > 1 else ''}" for number in count(1))
    case = replace(
        _scripted(case, trial.trace),
        id=next(each for each in ids if each not in editable.cases),
        tags=tuple(dict.fromkeys([*case.tags, TAG])),
    )
    if stored and run.agent.kind != "imported":
        draft: dict[str, Json] = as_written(_with_fixed_faults(case, trial.trace, editable.suite))
        known = editable.suite.tools_of(case)
        served = tuple(each for each in trial.trace.tool_calls if each.declared and each.name not in known)
        gone = (
            {}
            if _has_own_data(case, editable.suite)
            else mocks_of(script_of(Trace(steps=served)).calls, _is_write, {})
        )
        return draft | {"tools": draft.get("tools", {}) | gone} if gone else draft
    public = as_text([stored, editable.suite.expect, editable.suite.context, *kept])
    return _with_what_was_logged(
        as_written(case), trial.trace, case if stored else None, editable.suite, public
    )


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


def _with_fixed_faults(case: Case, trace: Trace, suite: Suite) -> Case:
    """List the faults that the trial met. Shares would draw others for a case of another id."""
    if not (faults := case.faults or suite.faults):
        return case
    met: dict[str, list[Json]] = {}
    limited_until: dict[str, float] = {}
    for call in trace.tool_calls:
        is_still_limited = call.fault == "rate_limit" and call.at_ms < limited_until.get(call.name, -1)
        if call.served and call.declared and not is_still_limited:
            met.setdefault(call.name, []).append(call.fault if call.fault in faults.shares else "none")
            if call.fault == "rate_limit":
                limited_until[call.name] = call.at_ms + faults.retry_after * 1000
    if not met:
        return case
    fixed = {name: tuple(kinds) for name, kinds in met.items()}
    pinned = Faults(retry_after=faults.retry_after, delay_seconds=faults.delay_seconds, fixed=fixed)
    return replace(case, faults=pinned)


def _has_own_data(case: Case | None, suite: Suite) -> bool:
    """Whether a data interface answers calls, which a mock of the same name would hide."""
    return any(world and world.interface for world in (suite.world, case.world if case else None))


def _is_write(call: Call) -> bool:
    return changes_state(call.name)


def _with_what_was_logged(
    draft: dict[str, Json], trace: Trace, case: Case | None, suite: Suite, public: str
) -> dict[str, Json]:
    """Give a draft an imported trial's turns, and mocks that answer as its tools did."""
    script = Anonymizer(pseudonym_key(), public).script(script_of(trace))
    if not (case or script.said):
        raise InputError(
            "This trial has no record of its input. Import its `messages` too, or write the case."
        )
    if not case:
        draft |= script.input_and_turns
    elif not case.is_conversation and case.text in script.said[:-1]:
        draft["turns"] = script.said[script.said.index(case.text) + 1 :]
    if _has_own_data(case, suite):
        return draft
    own = draft.get("tools", {})
    for name, mock in mocks_of(script.calls, _is_write, suite.tools).items():
        tool = (suite.tools_of(case) if case else suite.tools).get(name)
        if tool and tool.function and (suite.world or (case and case.world)):
            continue  # Checks of the end state need it to run.
        if name in own:
            mock = own[name] | {"responses": [*mock["responses"], *own[name].get("responses", ())]}
        own[name] = mock
    return draft | {"tools": own} if own else draft
