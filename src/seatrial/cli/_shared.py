"""Options and output that several commands share."""

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")


def print_json(value: object) -> None:
    """Print one line of JSON."""
    import msgspec

    click.echo(msgspec.json.encode(value))
