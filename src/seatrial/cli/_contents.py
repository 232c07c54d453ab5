"""Group the commands into the sections of `seatrial --help`."""

import click

SECTIONS = {
    "Start": "demo init doctor completion",
    "Write a suite": "check schema generate import case dataset goldens duplicates similar paraphrase",
    "Run and gate": "run ab gate accept compare rescore baseline github",
    "Read results": "runs show explain trend leaderboard export query serve",
    "Test reliability": "mutate flaky quarantine robustness",
    "Work with judges": "review label labels calibrate prefer",
    "Freeze a world": "snapshot graph needles",
    "Run it for a team": "stack token worker store",
}


def by_section(names: list[str]) -> dict[str, list[str]]:
    sections = {
        section: [name for name in listed.split() if name in names] for section, listed in SECTIONS.items()
    }
    placed = {name for listed in sections.values() for name in listed}
    return sections | {"Other": [name for name in names if name not in placed]}


def summary(command: click.Command) -> str:
    """Return the whole first sentence of a command's help, which click would cut short."""
    return command.get_short_help_str(limit=1000)
