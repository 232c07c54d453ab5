import click


@click.command("serve")
@click.argument("suites", nargs=-1, metavar="[SUITE]...")
@click.option("--port", type=click.IntRange(0, 65535), default=8321, show_default=True)
def command(suites: tuple[str, ...], port: int) -> None:
    """Serve the dashboard and the API."""
    from seatrial.server.app import create_app
    from seatrial.server.registry import read_registry
    from seatrial.server.serving import listen, server_for
    from seatrial.server.site import Site
    from seatrial.store.store import open_store

    with open_store() as store, listen("127.0.0.1", port) as listener:
        server_for(create_app(Site(store, read_registry(store.team, suites, None)))).run([listener])
