from pathlib import Path

import click

from seatrial.cli._options import FOLDER, server_options


@click.command("stack")
@click.option(
    "--folder",
    type=FOLDER,
    metavar="FOLDER",
    help="The folder for its data. Defaults to ~/.local/share/seatrial/stack.",
)
@click.option(
    "--workers", type=click.IntRange(1, 64), default=2, metavar="N", help="How many workers to start."
)
@click.option(
    "--port", type=click.IntRange(1, 65535), default=8321, metavar="N", help="Where the server listens."
)
@server_options
def command(
    suites: tuple[str, ...], folder: Path | None, workers: int, port: int, sign_in: bool, registry: str | None
) -> None:
    """Start a team's whole stack on this machine, until Ctrl-C.

    It runs the installed PostgreSQL, Redis and MinIO on loopback, then the server and workers.

    \b
    seatrial stack --registry registry.yaml
    """
    from seatrial.team.processes import require_server_extra, require_team_extra

    require_server_extra()
    require_team_extra()
    from seatrial.server.stack.running import run_stack

    serving = [*["--sign-in"] * sign_in, "--", *suites]
    run_stack(folder, workers, port, registry, serving, click.echo)
