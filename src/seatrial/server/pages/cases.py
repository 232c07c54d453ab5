"""The pages that list and edit cases."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Request, Response
from starlette.datastructures import FormData

from seatrial.core.base import as_text
from seatrial.core.errors import InputError
from seatrial.report.links import at
from seatrial.report.links import run as run_link
from seatrial.runner.cases import goldens
from seatrial.runner.cases.editing import CaseEditor, row_of, with_changes, written_case
from seatrial.runner.cases.from_trial import add_from_trial, draft_from_trial
from seatrial.server.access import Editor, Viewer
from seatrial.server.editing import editor_of
from seatrial.server.pages.rendering import render, see, templates
from seatrial.server.paging import Paging
from seatrial.server.starting import RunRequest, start_run
from seatrial.store.errors import Conflict
from seatrial.suites.case_form import CALL_LISTS, FIELDS, CallRow, CaseForm, case_of, field_at, form_of
from seatrial.suites.casebook import InvalidCase, version_of
from seatrial.suites.select import Selection
from seatrial.suites.written import as_written, changes_between

router = APIRouter()
templates.filters["as_text"] = as_text

Field = Annotated[str, Form()]


async def _form_data(request: Request) -> FormData:
    return await request.form()


Posted = Annotated[FormData, Depends(_form_data)]


@router.get("/cases")
def cases_page(
    request: Request, caller: Viewer, paging: Paging, suite: str = "", search: str = ""
) -> Response:
    suites = list(caller.site.registry.suites(caller.team))
    if not (suite or suites):
        return render(request, "cases.html", suite=None)
    book = editor_of(caller, suite := suite or suites[0]).book
    found = book.search(search)
    page = paging.of(found)
    rows = [row_of(book, case) for case in page.items]
    shown: dict[str, Any] = {
        "rows": rows,
        "found": len(found),
        "next": page.next,
        "paging": paging,
        "search": search,
    }
    return render(request, "cases.html", suite=suite, suites=suites, book=book, **shown)


@router.get("/cases/edit")
def case_page(request: Request, caller: Viewer, suite: str, id: str = "", saved: bool = False) -> Response:
    """With no `id`, for a new case."""
    editor = editor_of(caller, suite)
    if not id:
        return _form_page(request, editor, suite, CaseForm(), "")
    found = written_case(editor.book, id)
    return _form_page(request, editor, suite, form_of(found.case), found.version, found=found, saved=saved)


@router.post("/cases/edit")
def save_from_form(request: Request, caller: Editor, suite: str, posted: Posted) -> Response:
    editor, form, version = editor_of(caller, suite), _form_in(posted), _text(posted.get("version"))
    try:
        saved = editor.save(case_of(form), version or None)
    except Conflict as error:
        return _conflict_page(request, editor, suite, form, version, error)
    except InputError as error:
        return _form_page(request, editor, suite, form, version, error=error, status=422)
    if "run" in posted:
        selection = Selection(ids=(saved.case["id"],))
        return see(run_link(start_run(caller, RunRequest(suite=suite, selection=selection)).id))
    return see(at("/cases/edit", suite=suite, id=saved.case["id"], saved=1))


@router.get("/cases/history")
def case_history_page(request: Request, caller: Viewer, suite: str, id: str) -> Response:
    editor = editor_of(caller, suite)
    current = editor.book.cases.get(id)
    version = version_of(current) if current else ""
    revisions = list(with_changes(editor.history(id)))
    shown: dict[str, Any] = {"revisions": revisions, "version": version, "current": as_written(current)}
    return render(request, "case_history.html", suite=suite, id=id, **shown)


@router.post("/cases/restore")
def restore_from_form(
    caller: Editor, suite: Field, id: Field, revision: Annotated[int, Form()], version: Field = ""
) -> Response:
    editor_of(caller, suite).restore(id, revision, version or None)
    return see(at("/cases/edit", suite=suite, id=id, saved=1))


@router.post("/cases/remove")
def remove_from_form(caller: Editor, suite: Field, id: Field, version: Field) -> Response:
    editor_of(caller, suite).remove(id, version)
    return see(at("/cases/history", suite=suite, id=id))


@router.post("/cases/from-trial")
def case_from_trial_form(
    request: Request, caller: Editor, run: Field, case: Field, repeat: Annotated[int, Form(ge=0)]
) -> Response:
    found = caller.store.find_run(run)
    editor = editor_of(caller, found.suite)
    try:
        saved = add_from_trial(editor, found, case, repeat)
    except InvalidCase as error:
        form = form_of(draft_from_trial(editor, found, case, repeat))
        return _form_page(request, editor, found.suite, form, "", error=error)
    return see(at("/cases/edit", suite=found.suite, id=saved.case["id"], saved=1))


@router.get("/goldens")
def goldens_page(request: Request, caller: Viewer, paging: Paging, suite: str, owner: str = "") -> Response:
    book = editor_of(caller, suite).book
    every = goldens.due_goldens(caller.store, book)
    due = goldens.due_goldens(caller.store, book, owner) if owner else every
    owners = sorted({each.owner for each in every.cases if each.owner})
    page = paging.of(due.cases)
    rows = [(each, row_of(book, book.cases[each.case])) for each in page.items]
    shown: dict[str, Any] = {
        "due": due,
        "rows": rows,
        "next": page.next,
        "paging": paging,
        "owners": owners,
        "owner": owner,
    }
    return render(request, "goldens.html", suite=suite, days=goldens.REVIEW_DAYS, **shown)


@router.post("/goldens/reviewed")
def review_from_form(caller: Editor, suite: Field, case: Field = "", owner: Field = "") -> Response:
    """With no `case`, all that are due."""
    book = editor_of(caller, suite).book
    if case:
        goldens.mark_reviewed(caller.store, book, [case], caller.name)
    else:
        goldens.mark_all_due(caller.store, book, owner or None, caller.name)
    return see(at("/goldens", suite=suite, owner=owner))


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
    """Keeps what was typed, and shows what a second save would overwrite."""
    book = editor.book
    theirs = book.cases.get(form.fields["id"])
    if not (version and theirs):
        return _form_page(request, editor, suite, form, "", error=error, status=409)
    mine = as_written(book.validated(case_of(form), trusted=True))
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
        for fault in error.faults:
            name = field_at(fault.place)
            is_under_rest = name == "rest" and fault.place != ("rest",)
            problems.setdefault(name, []).append(str(fault) if is_under_rest else fault.message)
    elif error:
        problems[""] = [str(error)]
    values = {"form": form, "version": version, "problems": problems, "settings": editor.book.suite}
    return render(request, "case.html", status, suite=suite, **values, **shown)
