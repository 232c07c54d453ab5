"""Describe an agent's exception, with where it was raised and how to fix it."""

from __future__ import annotations

import os
import sys

from seatrial.sandbox.guest.modules import is_library
from seatrial.sandbox.guest.plan import Plan


def explain(error: BaseException) -> str:
    """The error, with the innermost line of the user's own code that led to it."""
    place = ""
    trace = error.__traceback__
    while trace:
        file = trace.tb_frame.f_code.co_filename
        if not is_library(file):
            # In a workspace, the agent's code is far from the working directory.
            place = f" ({min(os.path.relpath(file), file, key=len)}:{trace.tb_lineno})"
        trace = trace.tb_next
    said = f"{type(error).__name__}: {error}".removesuffix(": ") + place
    if (
        isinstance(error, TypeError | AttributeError)
        and "Task" in said.replace("'", " ").replace('"', " ").split()
    ):
        return f"{said}. The agent's argument is a Task, and its text is `task.input`."
    return said


def import_advice(error: BaseException, plan: Plan) -> str:
    if isinstance(error, ModuleNotFoundError) and (plan.environment or plan.boundary):
        return "\nList it in a lock file that the agent's `lock` names, with all that it needs in turn."
    if isinstance(error, ModuleNotFoundError):
        return f"\nInstall it for {sys.executable}, or set `project` to a folder that holds it."
    if isinstance(error, OSError) and error.filename:
        return (
            f"\nThe agent can read {plan.project}, but not credentials, suite or case files, and can write only "
            "under $TMPDIR. Give it settings with `env` or `env_file`, and more files with `project`."
        )
    if isinstance(error, SyntaxError):
        return ""
    return (
        "\nWhile it loads, the agent can call models but no tools or other hosts. It has only the variables "
        "that `env` and `env_file` give it."
    )
