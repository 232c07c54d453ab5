"""The options that say whose baseline or quarantine is meant."""

import click


def _suite_name(_context: click.Context, _option: click.Parameter, given: str | None) -> str | None:
    if given is None:
        return None
    from seatrial.runner.results.history import suite_name

    return suite_name(given)


suite_option = click.option("--suite", metavar="SUITE", callback=_suite_name, help="Its name or its file.")
agent_option = click.option("--agent", metavar="NAME", help="Which agent, where several share the suite.")
