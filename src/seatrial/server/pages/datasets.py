"""Serve the dataset pages."""

from fastapi import APIRouter, Request, Response

from seatrial.authoring import datasets
from seatrial.authoring.datasets import open_cases
from seatrial.authoring.editor.written import as_written
from seatrial.report import links
from seatrial.server.access import Editor, Viewer
from seatrial.server.pages.forms import about, require_seen
from seatrial.server.pages.rendering import Field, Flag, redirect, render
from seatrial.server.paging import Paging
from seatrial.store.datasets import find_version, versions_of

router = APIRouter()


@router.get("/datasets")
def datasets_page(request: Request, caller: Viewer) -> Response:
    newest = {each.name: each for each in reversed(versions_of(caller.store))}
    return render(request, "datasets.html", versions=list(newest.values())[::-1])


@router.post("/datasets/preview")
def preview_from_form(
    caller: Editor, name: Field, suite: Field, owner: Field = "", note: Field = "", held_out: Flag = False
) -> Response:
    """Check the form, so that a refusal keeps it, and go to the preview."""
    wanted = _wanted(name, owner, note, held_out)
    editable = caller.editor_of(suite).editable
    with about("name"):
        datasets.preview(caller.store, wanted, editable)
    return redirect(links.at("/datasets/preview", **_given(suite, wanted)))


@router.get("/datasets/preview")
def preview_page(
    request: Request,
    caller: Editor,
    paging: Paging,
    name: str,
    suite: str,
    owner: str = "",
    note: str = "",
    held_out: bool = False,
) -> Response:
    wanted = _wanted(name, owner, note, held_out)
    preview = datasets.preview(caller.store, wanted, caller.editor_of(suite).editable)
    values = {"suite": suite, "wanted": wanted, "given": _given(suite, wanted), "preview": preview}
    return render(
        request, "dataset_preview.html", 200, page=paging.of(preview.changed), paging=paging, **values
    )


@router.post("/datasets")
def publish_from_form(
    caller: Editor,
    name: Field,
    suite: Field,
    version: Field,
    owner: Field = "",
    note: Field = "",
    held_out: Flag = False,
) -> Response:
    wanted = _wanted(name, owner, note, held_out)
    cases = datasets.own_cases(caller.editor_of(suite).editable, wanted.name)
    newest = next(iter(versions_of(caller.store, wanted.name)), None)
    require_seen(version, [newest, cases], "The suite or the dataset")
    published = datasets.publish(caller.store, wanted, cases, caller.name)
    return redirect(links.at("/dataset", version=published.reference))


def _wanted(name: str, owner: str, note: str, held_out: bool) -> datasets.Publication:
    return datasets.Publication(name.strip(), owner.strip() or None, held_out, note)


def _given(suite: str, wanted: datasets.Publication) -> dict[str, str]:
    given = {"suite": suite, "name": wanted.name, "owner": wanted.owner, "note": wanted.note}
    return {name: value for name, value in (given | {"held_out": "true" * wanted.held_out}).items() if value}


@router.get("/dataset")
def dataset_page(request: Request, caller: Viewer, paging: Paging, version: str) -> Response:
    found = find_version(caller.store, version)
    page = paging.of(() if found.held_out else open_cases(caller.store, found.reference))
    rows, versions = (
        page.map(lambda case: (case, as_written(case.expect))),
        versions_of(caller.store, found.name),
    )
    return render(request, "dataset.html", version=found, versions=versions, page=rows, paging=paging)


@router.get("/dataset/diff")
def dataset_diff_page(request: Request, caller: Viewer, paging: Paging, version: str, since: str) -> Response:
    diff = datasets.diff(caller.store, since, version)
    return render(request, "dataset_diff.html", diff=diff, page=paging.of(diff.cases), paging=paging)


@router.get("/dataset/download")
def download_dataset(caller: Viewer, version: str) -> Response:
    cases = open_cases(caller.store, version)
    headers = {"Content-Disposition": 'attachment; filename="cases.yaml"'}
    return Response(datasets.file_text(cases, ".yaml"), media_type="application/yaml", headers=headers)
