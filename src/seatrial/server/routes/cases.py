"""Routes for the cases of registered suites, their history, and golden reviews."""

from seatrial.authoring import goldens
from seatrial.authoring.editor.editing import CaseRow, Revision, WrittenCase, row_of, written_case
from seatrial.authoring.editor.from_trial import add_from_trial
from seatrial.core.base import Count, Json, Name, Record, Spec
from seatrial.server.access import Editor, Viewer
from seatrial.server.paging import Page, Paging
from seatrial.server.routing import api_router

router = api_router("Cases")


class CaseEdit(Spec, frozen=True):
    case: dict[str, Json]
    """As in a suite file. It may name no code, file or server that the case does not already name."""
    version: Name | None = None
    """The version of the case that you read. Leave it out only for a new case."""


class Restoring(Spec, frozen=True):
    id: Name
    revision: Count
    version: Name | None = None
    """The case's current version. Leave it out only if the case was removed."""


class FailedTrial(Spec, frozen=True):
    run: Name
    case: Name
    repeat: Count | None = None
    """Defaults to the first repeat that failed."""
    id: Name | None = None
    """The id of the new case."""
    contains: tuple[Name, ...] = ()
    forbidden_calls: tuple[Name, ...] = ()
    """These two add to the checks of the trial's case."""


class Review(Spec, frozen=True):
    cases: tuple[Name, ...] = ()
    all_due: bool = False
    """Also every golden that is due, held-out ones too."""
    owner: Name | None = None
    """Limits `all_due` to this owner's."""


class Reviewed(Record, frozen=True):
    marked: int


class DuePage(Record, frozen=True):
    items: list[goldens.DueGolden]
    next: str | None
    held_out: int
    """How many held-out cases are due too."""


@router.get("/cases")
def list_cases(caller: Viewer, paging: Paging, suite: str, search: str = "") -> Page[CaseRow]:
    """List a registered suite's cases, except held-out ones. `search` looks in ids, tags and inputs."""
    editable = caller.editor_of(suite).editable
    return paging.of(editable.search(search)).map(lambda case: row_of(editable, case))


@router.get("/case")
def get_case(caller: Viewer, suite: str, id: str) -> WrittenCase:
    return written_case(caller.editor_of(suite).editable, id)


@router.put("/case")
def save_case(caller: Editor, suite: str, body: CaseEdit) -> WrittenCase:
    """Add or change a case in the suite's files. The answer is 409 if it has changed since `version`."""
    return caller.editor_of(suite).save(body.case, body.version)


@router.delete("/case")
def remove_case(caller: Editor, suite: str, id: str, version: str) -> None:
    caller.editor_of(suite).remove(id, version)


@router.get("/case/history")
def list_case_revisions(caller: Viewer, paging: Paging, suite: str, id: str) -> Page[Revision]:
    """List a case's revisions, newest first."""
    return paging.of(caller.editor_of(suite).history(id))


@router.post("/case/restore")
def restore_case(caller: Editor, suite: str, body: Restoring) -> WrittenCase:
    return caller.editor_of(suite).restore(body.id, body.revision, body.version)


@router.post("/case/from-trial", status_code=201)
def add_case_from_trial(caller: Editor, suite: str, body: FailedTrial) -> WrittenCase:
    editor, run = caller.editor_of(suite), caller.store.find_run(body.run)
    checks = {"contains": body.contains, "forbidden_calls": body.forbidden_calls}
    return add_from_trial(editor, run, body.case, body.repeat, id=body.id, **checks)


@router.get("/goldens")
def list_due_goldens(caller: Viewer, paging: Paging, suite: str, owner: str | None = None) -> DuePage:
    """List the goldens that nobody has reviewed for 90 days, oldest first."""
    due = goldens.due_goldens(caller.store, caller.editor_of(suite).editable, owner)
    page = paging.of(due.cases)
    return DuePage(page.items, page.next, due.held_out)


@router.post("/goldens/reviews")
def mark_goldens_reviewed(caller: Editor, suite: str, body: Review) -> Reviewed:
    editable = caller.editor_of(suite).editable
    marked = goldens.mark_reviewed(caller.store, editable, body.cases, caller.name)
    if body.all_due:
        marked += goldens.mark_all_due(caller.store, editable, body.owner, caller.name)
    return Reviewed(marked)
