"""Every command and public Python name has a row, or a reason for having none."""

import sys

import click

import seatrial
from seatrial.cli import main

UNTIMED = {
    "seatrial serve": "runs until it is stopped; benchmarks/server times its routes and pages",
    "seatrial stack": "runs until it is stopped; team.py starts it",
    "seatrial worker": "runs until it is stopped; fleet.py times it",
    "seatrial.InputError": "an exception",
    "seatrial.PlatformError": "an exception",
    "seatrial.ToolError": "an exception",
}


def commands(command=main, line="seatrial"):
    if not isinstance(command, click.Group):
        return [line]
    context = click.Context(command)
    children = {name: command.get_command(context, name) for name in command.list_commands(context)}
    return [leaf for name, child in children.items() for leaf in commands(child, f"{line} {name}")]


def check_census(rows):
    names = [f"seatrial.{name}" for name in (*seatrial.__all__, "data", "graph")]
    wanted = {*commands(), *names, "pytest"}
    covered = {name for row in rows for name in row.covers}
    covered |= {name for name in wanted for row in rows if f" {name} " in f" {row.line} "}
    if missing := wanted - covered - UNTIMED.keys():
        sys.exit(f"Give these a row, or a reason in census.py: {', '.join(sorted(missing))}")
    if gone := UNTIMED.keys() - wanted:
        sys.exit(f"census.py excuses what no longer exists: {', '.join(sorted(gone))}")
