"""Serve the form that adds or edits one case."""

from typing import Annotated, NamedTuple

from fastapi import APIRouter, Depends, Form, Query, Request, Response
from starlette.datastructures import FormData

from seatrial.authoring.editor.case_form import (
    CALL_LISTS,
    FIELDS,
    CallRow,
    CaseForm,
    case_of,
    field_at,
    form_of,
)
from seatrial.authoring.editor.case_words import label_of, reworded
from seatrial.authoring.editor.doubts import new_doubts
from seatrial.authoring.editor.editable import InvalidCase, version_of
from seatrial.authoring.editor.editing import CaseEditor, written_case
from seatrial.authoring.editor.from_trial import add_from_trial, draft_from_trial
from seatrial.authoring.editor.written import as_written, changes_between
from seatrial.core.base import Json, digest
from seatrial.core.case import Case
from seatrial.core.errors import Conflict, InputError, NotFound
from seatrial.core.held_out import is_held_out
from seatrial.files.validate import FieldError
from seatrial.history.current import current_trials, mark_if_killed
from seatrial.report import links
from seatrial.server.access import Caller, Editor, Viewer
from seatrial.server.pages.rendering import Field, redirect, render
from seatrial.server.pages.wording import in_page_words
from seatrial.server.starting import RunRequest, start_run
from seatrial.suites.select import Selection

router = APIRouter()

_MOST_FIELD_BYTES = 10_000_000
_BLANKS = " \t\n\xa0\u200b\ufeff"


class _FromTrial(NamedTuple):
    """The trial that a new case is drafted from."""

    run: str
    case: str
    repeat: int


async def _form_data(request: Request) -> FormData:
    return await request.form(max_part_size=_MOST_FIELD_BYTES)


def _trial_named(run: str = "", case: str = "", repeat: Annotated[int, Query(ge=0)] = 0) -> _FromTrial | None:
    return _FromTrial(run, case, repeat) if run else None


Posted = Annotated[FormData, Depends(_form_data)]
Source = Annotated[_FromTrial | None, Depends(_trial_named)]


@router.get("/cases/edit")
def case_page(
    request: Request,
    caller: Viewer,
    suite: str,
    source: Source,
    id: str = "",
    saved: bool = False,
    tried: str = "",
) -> Response:
    """Show a case's form, with the result of the run `tried`. With no `id`, it is empty or drafted from a trial."""
    editor = caller.editor_of(suite)
    if not id:
        form = form_of(_draft(editor, source)) if source else CaseForm()
        return _form_page(request, editor, form, "", source)
    if id not in editor.editable.cases and editor.history(id):
        return redirect(links.at("/cases/history", suite=suite, id=id))
    try:
        found = written_case(editor.editable, id)
    except NotFound as error:
        raise NotFound(reworded(str(error))) from None
    result = _result(caller, tried, id) if tried else None
    return _form_page(
        request, editor, form_of(found.case), found.version, None, found=found, saved=saved, tried=result
    )


@router.get("/cases/tried")
def result_of_trying(request: Request, caller: Viewer, run: str, id: str) -> Response:
    """The part of a case's page that cases.js fetches again until the run has ended."""
    return render(request, "case_tried.html", tried=_result(caller, run, id))


@router.post("/cases/edit")
def save_from_form(request: Request, caller: Editor, suite: str, source: Source, posted: Posted) -> Response:
    editor, version = caller.editor_of(suite), _text(posted.get("version"))
    editable, form = editor.editable, _form_in(posted)
    if not version:
        form.fields["id"] = form.fields["id"].strip(_BLANKS)
    id = form.fields["id"]
    if editable.is_in_table(id):  # Its cells lose the blanks at their ends when they are read.
        form.fields = {
            name: text if name == "rest" else text.strip(_BLANKS) for name, text in form.fields.items()
        }
    old = editable.cases.get(id) if version else None
    like = editable.cases.get(source.case) if source else None
    form.carry(_draft(editor, source) if source else as_written(old) or {})
    try:
        data = case_of(form)
        case = editable.validated(data, trusted=False, like=like)
        doubts = new_doubts(editable.suite, case, old or like)
        if doubts and posted.get("meant") != (meant := digest(list(map(str, doubts)))):
            return _form_page(request, editor, form, version, source, doubts, meant=meant)
        note = f"From case {source.case} of run {source.run}" if source else ""
        editor.save(data, version or None, note, like, keep="keep" in posted)
    except Conflict as error:
        return _conflict_page(request, editor, form, version, source, case, error)
    except InvalidCase as error:
        return _form_page(request, editor, form, version, source, error.errors)
    except InputError as error:
        return _form_page(request, editor, form, version, source, [FieldError((), str(error))])
    if "run" not in posted:
        return redirect(links.at("/cases/edit", suite=suite, id=id, saved=1))
    order = RunRequest(suite=suite, selection=Selection(ids=(id,)), no_baseline=True, no_extra_trials=True)
    try:
        return redirect(
            links.at("/cases/edit", suite=suite, id=id, saved=1, tried=start_run(caller, order).id)
        )
    except InputError as error:
        found = written_case(editor.editable, id)
        shown = {"found": found, "saved": True, "not_run": reworded(in_page_words(str(error)))}
        return _form_page(request, editor, form_of(found.case), found.version, None, [], **shown)


@router.post("/cases/from-trial")
def case_from_trial_form(
    caller: Editor, run: Field, case: Field, repeat: Annotated[int, Form(ge=0)]
) -> Response:
    """Save the case at once if it has checks that the trial did not pass. Otherwise open it as a form."""
    found = caller.store.find_run(run)
    if caller.store.case_of(found.id, case):
        try:
            saved = add_from_trial(caller.editor_of(found.suite), found, case, repeat)
        except InvalidCase:
            pass
        else:
            return redirect(links.at("/cases/edit", suite=found.suite, id=saved.case["id"], saved=1))
    return redirect(links.at("/cases/edit", suite=found.suite, run=found.id, case=case, repeat=repeat))


def _draft(editor: CaseEditor, source: _FromTrial) -> dict[str, Json]:
    return draft_from_trial(editor, editor.store.find_run(source.run), source.case, source.repeat)


def _result(caller: Caller, reference: str, id: str) -> dict[str, object]:
    run = mark_if_killed(caller.store, caller.store.find_run(reference))
    trials = [] if is_held_out(id) else list(current_trials(caller.store, run, id, None))
    shown = next((each for each in trials if each.result.status != "passed"), trials[0] if trials else None)
    passed = sum(each.result.status == "passed" for each in trials)
    return {"run": run, "id": id, "trial": shown, "passed": passed, "count": len(trials)}


def _text(value: object) -> str:
    return value.replace("\r\n", "\n") if isinstance(value, str) else ""


def _form_in(posted: FormData) -> CaseForm:
    form = CaseForm({name: _text(posted.get(name)) for name in FIELDS})
    form.in_rest = set(map(_text, posted.getlist("in_rest")))
    for name in CALL_LISTS:
        tools, args = (map(_text, posted.getlist(f"{name}.{part}")) for part in CallRow._fields)
        form.calls[name] = [row for row in map(CallRow, tools, args) if any(row)]
    return form


def _conflict_page(
    request: Request,
    editor: CaseEditor,
    form: CaseForm,
    version: str,
    source: _FromTrial | None,
    mine: Case,
    error: Conflict,
) -> Response:
    """Show the form as it was typed, with what a second save would overwrite."""
    theirs = editor.editable.cases.get(mine.id)
    if not version:
        return _form_page(
            request, editor, form, "", source, [FieldError(("id",) if theirs else (), str(error))]
        )
    if not theirs:
        # Adding it anew would lose what the form does not hold, such as its attachments.
        can_return = bool(editor.history(mine.id))
        advice = (
            "Restore it under Removed, in another tab, and save again."
            if can_return
            else "Save again to add it anew."
        )
        errors = [FieldError((), f"Someone removed this case while you were editing. {advice}")]
        return _form_page(request, editor, form, version if can_return else "", source, errors)
    overwritten = changes_between(as_written(theirs), as_written(mine))
    return _form_page(request, editor, form, version_of(theirs), source, overwritten=overwritten)


def _form_page(
    request: Request,
    editor: CaseEditor,
    form: CaseForm,
    version: str,
    source: _FromTrial | None,
    errors: list[FieldError] | None = None,
    **shown: object,
) -> Response:
    problems: dict[str, list[str]] = {}
    for each in errors or ():
        name, message = field_at(each.place), reworded(each.message)
        if (name == "rest" and each.place != ("rest",)) or name in form.in_rest:
            name, message = "rest", f"{label_of('.'.join(map(str, each.place)))}. {message}"
        problems.setdefault(name, []).append(message)
    status = 409 if "overwritten" in shown else 422 if problems else 200
    values = {"form": form, "version": version, "problems": problems, "settings": editor.editable.suite}
    suite = request.query_params["suite"]
    return render(request, "case.html", status, suite=suite, source=source, **values, **shown)
