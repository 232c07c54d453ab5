"""Serve the form that adds or edits one case."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response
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
from seatrial.authoring.editor.editable import InvalidCase, version_of
from seatrial.authoring.editor.editing import CaseEditor, written_case
from seatrial.authoring.editor.from_trial import add_from_trial, draft_from_trial
from seatrial.authoring.editor.written import as_written, changes_between
from seatrial.core.errors import Conflict, InputError
from seatrial.report import links
from seatrial.server.access import Editor, Viewer
from seatrial.server.pages.rendering import Field, redirect, render
from seatrial.server.starting import RunRequest, start_run
from seatrial.suites.select import Selection

router = APIRouter()


async def _form_data(request: Request) -> FormData:
    return await request.form()


Posted = Annotated[FormData, Depends(_form_data)]


@router.get("/cases/edit")
def case_page(request: Request, caller: Viewer, suite: str, id: str = "", saved: bool = False) -> Response:
    """Show a case's form, or an empty form if there is no `id`."""
    editor = caller.editor_of(suite)
    if not id:
        return _form_page(request, editor, suite, CaseForm(), "")
    found = written_case(editor.editable, id)
    return _form_page(request, editor, suite, form_of(found.case), found.version, found=found, saved=saved)


@router.post("/cases/edit")
def save_from_form(request: Request, caller: Editor, suite: str, posted: Posted) -> Response:
    editor, form, version = caller.editor_of(suite), _form_in(posted), _text(posted.get("version"))
    try:
        saved = editor.save(case_of(form), version or None)
    except Conflict as error:
        return _conflict_page(request, editor, suite, form, version, error)
    except InputError as error:
        return _form_page(request, editor, suite, form, version, error=error, status=422)
    if "run" in posted:
        selection = Selection(ids=(saved.case["id"],))
        return redirect(links.run(start_run(caller, RunRequest(suite=suite, selection=selection)).id))
    return redirect(links.at("/cases/edit", suite=suite, id=saved.case["id"], saved=1))


@router.post("/cases/from-trial")
def case_from_trial_form(
    request: Request, caller: Editor, run: Field, case: Field, repeat: Annotated[int, Form(ge=0)]
) -> Response:
    found = caller.store.find_run(run)
    editor = caller.editor_of(found.suite)
    try:
        saved = add_from_trial(editor, found, case, repeat)
    except InvalidCase as error:
        form = form_of(draft_from_trial(editor, found, case, repeat))
        return _form_page(request, editor, found.suite, form, "", error=error)
    return redirect(links.at("/cases/edit", suite=found.suite, id=saved.case["id"], saved=1))


def _text(value: object) -> str:
    return value.replace("\r\n", "\n") if isinstance(value, str) else ""


def _form_in(posted: FormData) -> CaseForm:
    form = CaseForm({name: _text(posted.get(name)) for name in FIELDS})
    for name in CALL_LISTS:
        tools, args = (map(_text, posted.getlist(f"{name}.{part}")) for part in CallRow._fields)
        form.calls[name] = [row for row in map(CallRow, tools, args) if any(row)]
    return form


def _conflict_page(
    request: Request, editor: CaseEditor, suite: str, form: CaseForm, version: str, error: Conflict
) -> Response:
    """Show the form as it was typed, with what a second save would overwrite."""
    editable = editor.editable
    theirs = editable.cases.get(form.fields["id"])
    if not (version and theirs):
        return _form_page(request, editor, suite, form, "", error=error, status=409)
    mine = as_written(editable.validated(case_of(form), trusted=True))
    overwritten = changes_between(as_written(theirs), mine)
    return _form_page(request, editor, suite, form, version_of(theirs), status=409, overwritten=overwritten)


def _form_page(
    request: Request,
    editor: CaseEditor,
    suite: str,
    form: CaseForm,
    version: str,
    *,
    error: InputError | None = None,
    status: int = 200,
    **shown: object,
) -> Response:
    problems: dict[str, list[str]] = {}
    if isinstance(error, InvalidCase):
        for each in error.errors:
            name = field_at(each.place)
            is_under_rest = name == "rest" and each.place != ("rest",)
            problems.setdefault(name, []).append(str(each) if is_under_rest else each.message)
    elif error:
        problems[""] = [str(error)]
    values = {"form": form, "version": version, "problems": problems, "settings": editor.editable.suite}
    return render(request, "case.html", status, suite=suite, **values, **shown)
