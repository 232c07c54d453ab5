"""The list of commands in `seatrial --help`."""

import click

JOBS = {
    "Start": "demo init doctor completion",
    "Write a suite": "check schema import case dataset goldens duplicates similar paraphrase",
    "Run and gate": "run ab gate compare rescore baseline github",
    "Read results": "runs show trend leaderboard export query serve",
    "Test reliability": "flaky quarantine robustness",
    "Work with judges": "review label calibrate prefer",
    "Freeze a world": "snapshot graph needles",
    "Run it for a team": "stack token worker store",
}


def by_job(names: list[str]) -> dict[str, list[str]]:
    jobs = {job: [name for name in listed.split() if name in names] for job, listed in JOBS.items()}
    placed = {name for listed in jobs.values() for name in listed}
    return jobs | {"Other": [name for name in names if name not in placed]}


def summary(command: click.Command) -> str:
    """The first sentence of its help, which click would cut short."""
    return command.get_short_help_str(limit=1000)
