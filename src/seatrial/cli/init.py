from pathlib import Path

import click

from seatrial.cli._options import FOLDER, json_option, pairs_option


@click.command("init")
@click.argument("folder", type=FOLDER, default=".")
@click.option("--agent", metavar="FILE:NAME", help="Your own function or agent object, to write a suite for.")
@click.option(
    "--input", "inputs", multiple=True, metavar="TEXT", help="A message to try it on. Unset, a greeting."
)
@pairs_option("--context", help="A value that it needs, as an argument or in `task.context`.")
@json_option
def command(
    folder: Path,
    agent: str | None,
    inputs: tuple[str, ...],
    context: dict[str, str],
    as_json: bool,
) -> None:
    """Write a suite for your agent, or a starter suite and agent.

    \b
    seatrial init
    seatrial init evals
    seatrial init --agent agent.py:answer --input "Order A1 arrived broken."
    """
    if not agent:
        if inputs or context or as_json:
            raise click.UsageError("--input, --context and --json need --agent.")
        _starter(folder)
        return
    from seatrial.authoring.init.suite import init_agent, print_initialized
    from seatrial.cli._shared import finish, print_result

    print_result(finish(init_agent(agent, folder, list(inputs), context)), as_json, print_initialized)


def _starter(folder: Path) -> None:
    import shlex

    from seatrial.demos.init import write_starter

    suite, *others = write_starter(folder)
    click.echo(f"Wrote {', '.join(map(str, [suite, *others]))}.")
    run = f"seatrial run {shlex.quote(str(suite))}"
    click.echo(f"Next: {run}")
    click.echo(
        f"Then commit these files to git, change the agent, and gate the change: {run} --baseline-ref HEAD"
    )
