import click


@click.command("worker")
@click.option("--concurrency", type=click.IntRange(1, 4096), default=16, metavar="N", help="Trials at once.")
def command(concurrency: int) -> None:
    """Run the trials of queued runs.

    SEATRIAL_STORE names the team's PostgreSQL, SEATRIAL_ARTIFACTS its object store, and SEATRIAL_REDIS its
    Redis. SIGTERM or Ctrl-C lets the trials under way finish, and a second one stops at once.

    \b
    seatrial worker --concurrency 32
    """
    from seatrial.team.processes import require_team_extra

    require_team_extra()
    from seatrial.runner import block_on
    from seatrial.team.processes import set_up_logs
    from seatrial.team.workers.worker import work

    set_up_logs()
    block_on(work(concurrency))
