"""Builds docs/reference/cli.md from the commands' help."""

import click

from seatrial.cli import main
from seatrial.cli._contents import by_section, summary

OPENING = """# Command line

This page lists the `--help` of every command. [Running a suite](../guides/running.md) explains the exit codes, and
the [ways to refer to a `RUN`](../guides/running.md#refer-to-a-run).

<!-- Written by `python -m tests.reference`. Edit the command's help, not this page. -->
"""
ROOT = click.Context(main, info_name="seatrial", terminal_width=100, **main.context_settings)


def child(parent, name):
    return click.Context(parent.command.get_command(parent, name), parent, name)


def leaves(context=ROOT):
    if not isinstance(context.command, click.Group):
        return [context]
    return [leaf for name in context.command.list_commands(context) for leaf in leaves(child(context, name))]


def page():
    parts = [OPENING]
    for section, names in by_section(main.list_commands(ROOT)).items():
        parts += [f"## {section}\n"] if names else []
        for context in (child(ROOT, name) for name in names):
            parts.append(f"### {context.info_name}\n")
            if isinstance(context.command, click.Group):
                parts.append(f"{summary(context.command)}\n")
            for leaf in leaves(context):
                leaf.help_option_names = []
                parts.append(f"```text\n{leaf.get_help()}\n```\n")
    return "\n".join(parts)
