import click


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of suite files, for an editor.

    \b
    seatrial schema > seatrial.schema.json
    """
    import json

    from seatrial.suites.schema import suite_schema

    click.echo(json.dumps(suite_schema(), indent=2))
