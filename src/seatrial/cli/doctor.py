import click

from seatrial.cli._options import json_option
from seatrial.cli._shared import print_json


@click.command("doctor")
@json_option
def command(as_json: bool) -> None:
    """Say which sandboxes work here, and how to fix the rest.

    Exits 4 if none can confine an agent.

    \b
    seatrial doctor
    """
    import asyncio

    from seatrial.core.errors import PlatformError
    from seatrial.sandbox.doctor import diagnose

    diagnosis = asyncio.run(diagnose())
    if as_json:
        print_json(diagnosis)
    else:
        for each in diagnosis.sandboxes:
            state = "default" if each.kind == diagnosis.default else "works" if each.works else "missing"
            click.echo(f"{each.kind:<10} {state:<8} {each.detail}")
            if each.fix:
                click.echo(f"{'':<10} {'fix':<8} {each.fix}")
    if not diagnosis.default:
        raise PlatformError("This host cannot confine an agent. `--sandbox process` runs one unconfined.")
