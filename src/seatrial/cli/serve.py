import click

from seatrial.cli._options import server_options
from seatrial.cli._shared import opened_store


@click.command("serve")
@click.option("--port", type=click.IntRange(0, 65535), default=8321, metavar="N", help="Where to listen.")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Any but loopback needs sign-in.")
@server_options
@click.option(
    "--rate-limit",
    type=click.IntRange(1),
    default=6000,
    metavar="N",
    help="Requests a minute from one address.",
)
def command(
    suites: tuple[str, ...], port: int, host: str, sign_in: bool, registry: str | None, rate_limit: int
) -> None:
    """Serve the dashboard and the API.

    Every stored run is shown. Only the SUITEs given here, or in the registry, can be edited and started.

    \b
    seatrial serve
    seatrial serve suite.yaml
    """
    from seatrial.team.processes import require_server_extra

    require_server_extra()
    from seatrial.server.registry import read_registry
    from seatrial.server.serving import serve

    store = opened_store()
    registered = read_registry(store, suites, registry)
    serve(store, registered, host, port, sign_in=sign_in, rate_limit=rate_limit, say=click.echo)
