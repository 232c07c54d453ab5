from pathlib import Path

import click

from seatrial.cli._options import json_option, sheet_option, together
from seatrial.cli._shared import print_json

_KINDS = ["companies", "contacts", "profiles", "opportunities", "news", "emails", "meetings", "transcripts"]
_whose_graph = together(
    click.option(
        "--graph",
        metavar="FILE|URL",
        help="SQLite or PostgreSQL. Unset, SEATRIAL_GRAPH, or else .seatrial/graph.db.",
    ),
    click.option("--org", required=True, metavar="NAME", help="The organisation that the records belong to."),
    click.option("--user", metavar="ADDRESS", help="Whose mail, meetings and transcripts these are."),
)


@click.group("graph")
def command() -> None:
    """Build a knowledge graph from a seller's exports."""


@command.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@_whose_graph
@click.option("--kind", type=click.Choice(_KINDS), help="What the tables hold, if their names do not say.")
@sheet_option
@click.option("--source", default="crm", metavar="NAME", help="The system whose ids the tables use.")
@click.option("--dates", type=click.Choice(["day-first", "month-first"]), help="How to read 01/02/2026.")
@json_option
def ingest(
    paths: tuple[Path, ...],
    graph: str | None,
    org: str,
    user: str | None,
    kind: str | None,
    sheet: str | None,
    source: str,
    dates: str | None,
    as_json: bool,
) -> None:
    """Add files and folders of tables, mail, calendars and transcripts.

    \b
    seatrial graph ingest exports --org vendor --user seller@vendor.example
    """
    from seatrial.crm.ingest import ingest
    from seatrial.crm.readers.exports import read_exports
    from seatrial.crm.report import print_ingested

    day_first = dates == "day-first" if dates else None
    records = read_exports(paths, kind=kind, source=source, day_first=day_first, sheet=sheet)
    result = ingest(graph, org, user, records)
    (print_json if as_json else print_ingested)(result)


@command.command()
@_whose_graph
@json_option
def doubts(graph: str | None, org: str, user: str | None, as_json: bool) -> None:
    """List the merges that were too doubtful to make.

    \b
    seatrial graph doubts --org vendor
    """
    from seatrial.crm.reading import doubtful_merges
    from seatrial.crm.report import print_doubts

    (print_json if as_json else print_doubts)(doubtful_merges(graph, org, user))


@command.command()
@click.argument("node")
@_whose_graph
@json_option
def sources(node: str, graph: str | None, org: str, user: str | None, as_json: bool) -> None:
    """Show the records that the node with this id was made from.

    \b
    seatrial graph sources NODE_ID --org vendor
    """
    from seatrial.crm.reading import trace_node
    from seatrial.crm.report import print_sources

    (print_json if as_json else print_sources)(trace_node(graph, org, user, node))
