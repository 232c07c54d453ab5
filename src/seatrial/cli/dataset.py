from pathlib import Path

import click

from seatrial.cli._options import FILE, blank_option, json_option
from seatrial.cli._shared import author, opened_store, print_json, print_result


@click.group("dataset")
def command() -> None:
    """Publish, pull and compare versions of a set of cases."""


@command.command()
@click.argument("name")
@click.argument("file", type=Path)
@click.option("--owner", metavar="NAME", help="Who answers for it. Unset, the last version's, else you.")
@click.option("--held-out", is_flag=True, help="Only ever show totals of it.")
@blank_option("--note", help="What changed.")
@json_option
def publish(name: str, file: Path, owner: str | None, held_out: bool, note: str, as_json: bool) -> None:
    """Make the cases of FILE, a suite or a file of cases, the next version of NAME.

    \b
    seatrial dataset publish refunds suite.yaml --owner care-team
    """
    from seatrial.authoring import datasets
    from seatrial.authoring.datasets import version_line

    store = opened_store()
    wanted = datasets.Publication(name, owner, held_out, note)
    version = datasets.publish(store, wanted, datasets.cases_in(store, file, wanted.name), author())
    print_json(version) if as_json else click.echo(version_line(version))


@command.command("list")
@click.argument("name", required=False)
@json_option
def list_(name: str | None, as_json: bool) -> None:
    """List every version, or those of NAME.

    \b
    seatrial dataset list refunds
    """
    from seatrial.authoring.datasets import print_versions
    from seatrial.store.datasets import find_version, versions_of

    store = opened_store()
    versions = versions_of(store, name and find_version(store, name).name)
    print_result(versions, as_json, print_versions)


@command.command()
@click.argument("reference", metavar="NAME[@VERSION]")
@click.option("--out", type=FILE, required=True, help="A new .yaml, .json or .jsonl file.")
@json_option
def pull(reference: str, out: Path, as_json: bool) -> None:
    """Write the cases of a version, or of the newest, to a file.

    \b
    seatrial dataset pull refunds@1 --out refunds.yaml
    """
    from seatrial.authoring import datasets
    from seatrial.authoring.datasets import version_line

    version = datasets.pull(opened_store(), reference, out)
    print_json(version) if as_json else click.echo(f"Wrote {out} from {version_line(version)}.")


@command.command()
@click.argument("before")
@click.argument("after")
@json_option
def diff(before: str, after: str, as_json: bool) -> None:
    """Show what differs between two versions, such as refunds@1 and refunds@2.

    \b
    seatrial dataset diff refunds@1 refunds@2
    """
    from seatrial.authoring import datasets
    from seatrial.authoring.datasets import print_diff

    found = datasets.diff(opened_store(), before, after)
    print_result(found, as_json, print_diff)
