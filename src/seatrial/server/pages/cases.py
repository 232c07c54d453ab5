"""Serve the pages that list cases, goldens due for review, and a case's history."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from seatrial.authoring import goldens
from seatrial.authoring.editor.case_words import reworded
from seatrial.authoring.editor.editable import version_of
from seatrial.authoring.editor.editing import Revision, is_same_text, row_of, with_changes
from seatrial.authoring.editor.written import as_written
from seatrial.core.errors import Conflict, InputError, NotFound
from seatrial.report import links
from seatrial.server.access import Editor, Viewer
from seatrial.server.pages.forms import require_seen
from seatrial.server.pages.rendering import Field, redirect, render
from seatrial.server.paging import Paging

router = APIRouter()


@router.get("/cases")
def cases_page(
    request: Request, caller: Viewer, paging: Paging, suite: str = "", search: str = ""
) -> Response:
    if not (suite := suite or next(iter(caller.suites), "")):
        return render(request, "cases.html", suite=None)
    editable = caller.editor_of(suite).editable
    found = editable.search(search)
    page = paging.of(found).map(lambda case: row_of(editable, case))
    return render(
        request,
        "cases.html",
        suite=suite,
        editable=editable,
        search=search,
        found=len(found),
        page=page,
        paging=paging,
    )


@router.get("/cases/history")
def case_history_page(request: Request, caller: Viewer, suite: str, id: str) -> Response:
    editor = caller.editor_of(suite)
    current, text = editor.editable.cases.get(id), editor.editable.text_of(id)

    def is_current(revision: Revision) -> bool:
        return revision.case == as_written(current) and (
            not (revision.text and text) or is_same_text(revision.text, text)
        )

    return render(
        request,
        "case_history.html",
        suite=suite,
        id=id,
        revisions=list(with_changes(editor.history(id))),
        is_current=is_current,
        version=version_of(current) if current else "",
    )


@router.get("/cases/removed")
def removed_cases_page(request: Request, caller: Viewer, paging: Paging, suite: str) -> Response:
    page = paging.of(caller.editor_of(suite).removed())
    return render(request, "cases_removed.html", suite=suite, page=page, paging=paging)


@router.post("/cases/restore")
def restore_from_form(
    caller: Editor, suite: Field, id: Field, revision: Annotated[int, Form()], version: Field = ""
) -> Response:
    with _in_the_pages_words(id):
        caller.editor_of(suite).restore(id, revision, version or None)
    return redirect(links.at("/cases/edit", suite=suite, id=id, saved=1))


@router.post("/cases/remove")
def remove_from_form(caller: Editor, suite: Field, id: Field, version: Field) -> Response:
    with _in_the_pages_words(id):
        caller.editor_of(suite).remove(id, version)
    return redirect(links.at("/cases/history", suite=suite, id=id))


@contextmanager
def _in_the_pages_words(id: str) -> Iterator[None]:
    try:
        yield
    except (Conflict, NotFound):
        raise Conflict(
            f"Case {id!r} has changed since this page was opened, so nothing was done. Reload the page."
        ) from None
    except InputError as error:
        raise InputError(reworded(str(error))) from None


@router.get("/goldens")
def goldens_page(request: Request, caller: Viewer, paging: Paging, suite: str, owner: str = "") -> Response:
    editable = caller.editor_of(suite).editable
    every = goldens.due_goldens(caller.store, editable)
    due = goldens.due_goldens(caller.store, editable, owner) if owner else every
    owners = sorted({each.owner for each in every.cases if each.owner})
    page = paging.of(due.cases).map(lambda golden: (golden, row_of(editable, editable.cases[golden.case])))
    return render(
        request,
        "goldens.html",
        suite=suite,
        editable=editable,
        days=goldens.REVIEW_DAYS,
        due=due,
        owners=owners,
        owner=owner,
        page=page,
        paging=paging,
    )


@router.post("/goldens/reviewed")
def review_from_form(
    caller: Editor, suite: Field, version: Field, case: Field = "", owner: Field = ""
) -> Response:
    """Mark one golden as reviewed, or with no `case` all that are due."""
    editable = caller.editor_of(suite).editable
    if case:
        require_seen(version, editable.goldens.get(case), "What this case expects")
        goldens.mark_reviewed(caller.store, editable, [case], caller.name)
    else:
        require_seen(version, editable.goldens, "What the cases expect")
        goldens.mark_all_due(caller.store, editable, owner or None, caller.name)
    return redirect(links.at("/goldens", suite=suite, owner=owner))
