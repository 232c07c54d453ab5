from pathlib import Path
from typing import TYPE_CHECKING

import click

from seatrial.cli._options import blank_option, json_option
from seatrial.cli._shared import author, console, opened_store, print_json, print_result

if TYPE_CHECKING:
    from seatrial.authoring.editor.editing import CaseEditor, WrittenCase

suite_argument = click.argument("suite", type=Path)
case_argument = click.argument("case_id", metavar="CASE")


@click.group("case")
def command() -> None:
    """Read and change a suite's cases, with a history."""


@command.command("list")
@suite_argument
@blank_option("--search", metavar="TEXT", help="Only cases with this in their id, tags or input.")
@json_option
def list_(suite: Path, search: str, as_json: bool) -> None:
    """List the cases of SUITE.

    \b
    seatrial case list suite.yaml --search order
    """
    from seatrial.authoring.editor.editing import row_of
    from seatrial.authoring.editor.report import print_cases

    editable = _editor(suite).editable
    rows = [row_of(editable, case) for case in editable.search(search)]
    if as_json:
        print_json({"cases": rows, "held_out": editable.held_out})
    else:
        print_cases(console(), rows, editable.held_out)


@command.command()
@suite_argument
@case_argument
@json_option
def show(suite: Path, case_id: str, as_json: bool) -> None:
    """Print a case as YAML, with its version.

    \b
    seatrial case show suite.yaml broken-item > case.yaml
    """
    from seatrial.authoring.editor.editing import case_yaml, written_case

    found = written_case(_editor(suite).editable, case_id)
    if as_json:
        print_json(found)
    else:
        click.echo(case_yaml(found), nl=False)


@command.command()
@suite_argument
@click.argument("file", type=Path)
@click.option("--version", help="Of the case to replace. Unset, the one that `case show` wrote into FILE.")
@json_option
def save(suite: Path, file: Path, version: str | None, as_json: bool) -> None:
    """Add the case in FILE, or change it if nobody else has since you read it.

    \b
    seatrial case save suite.yaml case.yaml
    """
    _print_saved(_editor(suite).save_file(file, version), as_json)


@command.command()
@suite_argument
@click.argument("ids", metavar="CASE...", nargs=-1, required=True)
def keep(suite: Path, ids: tuple[str, ...]) -> None:
    """Keep a model's drafts that you have read, so that runs include them. CASE may be a pattern.

    \b
    seatrial case keep suite.yaml "refund-*"
    """
    click.echo(f"Kept {', '.join(_editor(suite).keep(ids))}.")


@command.command()
@suite_argument
@case_argument
def remove(suite: Path, case_id: str) -> None:
    """Take a case out of its file. Its history stays, so it can be restored.

    \b
    seatrial case remove suite.yaml broken-item
    """
    from seatrial.authoring.editor.editing import written_case

    editor = _editor(suite)
    editor.remove(case_id, written_case(editor.editable, case_id).version)
    click.echo("Removed. `seatrial case restore` brings it back.")


@command.command()
@suite_argument
@case_argument
@json_option
def history(suite: Path, case_id: str, as_json: bool) -> None:
    """List the revisions of a case, the newest first.

    \b
    seatrial case history suite.yaml broken-item
    """
    from seatrial.authoring.editor.report import print_history

    print_result(_editor(suite).history(case_id), as_json, print_history)


@command.command()
@suite_argument
@case_argument
@click.argument("revision", type=int)
@json_option
def restore(suite: Path, case_id: str, revision: int, as_json: bool) -> None:
    """Make a case what it was at REVISION. What it is now stays in its history.

    \b
    seatrial case restore suite.yaml broken-item 1
    """
    from seatrial.authoring.editor.editable import version_of

    editor = _editor(suite)
    current = editor.editable.cases.get(case_id)
    _print_saved(editor.restore(case_id, revision, version_of(current) if current else None), as_json)


@command.command("from-trial")
@suite_argument
@click.argument("run")
@case_argument
@click.option(
    "--repeat", type=click.IntRange(0), metavar="N", help="Which trial. Unset, the first that failed."
)
@click.option("--id", "new_id", metavar="ID", help="The new case's. Unset, CASE-regression.")
@click.option("--contains", multiple=True, metavar="TEXT", help="What the answer must say.")
@click.option("--forbid", multiple=True, metavar="TOOL", help="A tool that the agent must not call.")
@json_option
def from_trial(
    suite: Path,
    run: str,
    case_id: str,
    repeat: int | None,
    new_id: str | None,
    contains: tuple[str, ...],
    forbid: tuple[str, ...],
    as_json: bool,
) -> None:
    """Add a failed trial of RUN to SUITE as a case.

    \b
    seatrial case from-trial suite.yaml v2 broken-item --forbid delete_account
    """
    from seatrial.authoring.editor.from_trial import add_from_trial

    editor = _editor(suite)
    found = editor.store.find_run(run)
    saved = add_from_trial(
        editor, found, case_id, repeat, id=new_id, contains=contains, forbidden_calls=forbid
    )
    _print_saved(saved, as_json)


def _editor(suite: Path) -> "CaseEditor":
    from seatrial.authoring.editor.editing import CaseEditor
    from seatrial.store.location import index_folder

    editor = CaseEditor(opened_store(), suite, author(), trusted=True, indexes=index_folder())
    _ = editor.editable  # Report a suite that cannot load before locking its folder.
    return editor


def _print_saved(saved: "WrittenCase", as_json: bool) -> None:
    print_json(saved) if as_json else click.echo(f"Saved {saved.case['id']!r} in {saved.place}.")
