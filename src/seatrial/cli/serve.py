import click


@click.command("serve")
@click.argument("suites", nargs=-1, metavar="[SUITE]...")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8321, metavar="N", help="Where to listen (8321)."
)
@click.option(
    "--host", default="127.0.0.1", metavar="ADDRESS", help="Any but loopback needs sign-in (127.0.0.1)."
)
@click.option("--sign-in", is_flag=True, help="Ask for a token on loopback too, as behind a proxy.")
@click.option("--registry", metavar="FILE", help="Further suites, and repositories, schedules and alerts.")
@click.option(
    "--rate-limit",
    type=click.IntRange(1),
    default=6000,
    metavar="N",
    help="Requests a minute from one address (6000).",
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
    from seatrial.server.extra import require_server_extra

    require_server_extra()
    from seatrial.server.registry import read_registry
    from seatrial.server.serving import serve
    from seatrial.store.store import open_store

    with open_store() as store:
        registered = read_registry(store, suites, registry)
        serve(store, registered, host, port, sign_in=sign_in, rate_limit=rate_limit, say=click.echo)
