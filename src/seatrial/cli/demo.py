import importlib

import click


@click.command("demo")
@click.argument("name", type=click.Choice(["support", "revenue"]), default="support")
def command(name: str) -> None:
    """See a good version ship and a faulty one blocked. Needs no key.

    \b
    seatrial demo
    seatrial demo revenue
    """
    importlib.import_module(f"seatrial.demos.{name}.demo").run_demo()
