"""Writes docs/commands.md from the commands' help: `python -m tests.cli.reference`."""

from pathlib import Path

import click

from seatrial.cli import main
from seatrial.cli._contents import by_job, summary

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
OPENING = """# Commands

Each command's `--help`, on one page. [Running a suite](running.md) explains exit codes and how runs are named.

<!-- Written by `python -m tests.cli.reference`. Edit the command's help, not this page. -->
"""
ROOT = click.Context(main, info_name="seatrial", terminal_width=100, **main.context_settings)


def child(parent, name):
    return click.Context(parent.command.get_command(parent, name), parent, name)


def leaves(context=ROOT):
    if not isinstance(context.command, click.Group):
        return [context]
    return [leaf for name in context.command.list_commands(context) for leaf in leaves(child(context, name))]


def reference():
    parts = [OPENING]
    for job, names in by_job(main.list_commands(ROOT)).items():
        parts += [f"## {job}\n"] if names else []
        for context in (child(ROOT, name) for name in names):
            parts.append(f"### {context.info_name}\n")
            if isinstance(context.command, click.Group):
                parts.append(f"{summary(context.command)}\n")
            for leaf in leaves(context):
                leaf.help_option_names = []
                parts.append(f"```text\n{leaf.get_help()}\n```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference())
