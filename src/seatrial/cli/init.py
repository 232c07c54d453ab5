from pathlib import Path

import click

from seatrial.cli._options import FOLDER


@click.command("init")
@click.argument("folder", type=FOLDER, default=".")
def command(folder: Path) -> None:
    """Write a working suite and agent to start from.

    \b
    seatrial init
    seatrial init evals
    """
    import shlex

    from seatrial.demos.init import write_starter

    suite, *others = write_starter(folder)
    click.echo(f"Wrote {', '.join(map(str, [suite, *others]))}.")
    run = f"seatrial run {shlex.quote(str(suite))}"
    click.echo(f"Next: {run}")
    click.echo(
        f"Then commit these files to git, change the agent, and gate the change: {run} --baseline-ref HEAD"
    )
