"""Convert a Harbor task, or a folder of them. Each case goes on reading its task's folder when it runs."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from seatrial.core.base import Json, as_text
from seatrial.core.case import Difficulty
from seatrial.files.harbor_task import CONFIG, TaskFolder, read_task
from seatrial.files.text import input_error, map_collecting_errors
from seatrial.interop.suite_import.drafts import CaseDraft, Conversion, listed

_NO_LIMIT_SECONDS = 3600
_DIFFERENCES = (
    "The agent stays in its own sandbox, and works in the task's container through the tool `bash`.",
    "The tests run in a copy of the container, with /tests read-only. They cannot see the agent's processes.",
    "An agent that runs out of time fails, and is not graded.",
)


def convert_tasks(conversion: Conversion, path: Path, out: Path, *, network: bool) -> None:
    """Add a case for each task under `path`. With `network`, those that ask for the internet get it."""
    tasks = map_collecting_errors(read_task, list(_task_folders(path)))
    if not tasks:
        raise input_error(path, None, f"The folder holds no Harbor task: there is no {CONFIG} in it.")
    conversion.unconverted_fix = "change their task"
    # Hiding the folder above the suite would hide the agent too.
    holds_suite = out.parent.resolve().is_relative_to(path.resolve())
    conversion.sources += [task.path for task in tasks] if holds_suite else [path]
    for task in tasks:
        if out.parent.resolve().is_relative_to(task.path.resolve()):
            raise input_error(out, None, "The agent cannot read a task's folder. Name an --out outside it.")
        _add_task(conversion, task, out, network)


def _task_folders(folder: Path) -> Iterator[Path]:
    if (folder / CONFIG).exists() or (folder / "instruction.md").exists():
        yield folder
        return
    for each in sorted(folder.iterdir()):
        is_loop = each.is_symlink() and not (each / CONFIG).exists()
        if each.is_dir() and not each.name.startswith(".") and not is_loop:
            yield from _task_folders(each)


def _add_task(conversion: Conversion, task: TaskFolder, out: Path, network: bool) -> None:
    case = conversion.new_case(Path(os.path.abspath(task.path)).name)
    path = os.path.relpath(task.path.resolve(), out.parent.resolve())
    is_open = network and task.networks == {"public"}
    case.keys = {
        "input": task.steps[0].instruction,
        "harbor": {"path": path, "network": True} if is_open else path,
        **_labels(task.metadata),
    }
    case.expect = {"reward": 1}
    if len(task.steps) == 1:
        case.keys["timeout"] = task.steps[0].agent_seconds or _NO_LIMIT_SECONDS
    elif not all(step.agent_seconds for step in task.steps):
        case.keys["timeout"] = max(_NO_LIMIT_SECONDS, *(step.agent_seconds or 0 for step in task.steps))
    for need in task.unsupported:
        conversion.note("unconverted", f"The task needs {need}.", case)
    _note_changes(conversion, case, task, is_open)
    for key in task.ignored:
        conversion.note("left_out", f"`{key}`", case)


def _note_changes(conversion: Conversion, case: CaseDraft, task: TaskFolder, is_open: bool) -> None:
    changes = list(_DIFFERENCES)
    if task.networks == {"public"} and not is_open:
        changes.append(
            "The task allows the internet, but gets no network. To give it one, import with --network."
        )
    elif task.networks not in ({"public"}, {"no-network"}):
        changes.append(
            "The task allows only some hosts or phases a network, and gets none. To open it to every host, "
            "write `network: true` under `harbor`."
        )
    if not all(step.agent_seconds for step in task.steps):
        changes.append("The agent had no time limit, and has the case's `timeout`.")
    if len(task.steps) > 1:
        changes.append("A step that is not reached counts as 0, and what a step's tests change is discarded.")
    if task.environment.skills_dir:
        changes.append(
            "The skills are not installed in the agent. The description of `bash` says where they are."
        )
    for change in changes:
        conversion.note("changed", change, case)


def _labels(metadata: dict[str, Json]) -> dict[str, Json]:
    named = [metadata.get("category"), *listed(metadata.get("tags"))]
    tags = list(dict.fromkeys(filter(None, (as_text(each).strip() for each in named))))
    difficulty = as_text(metadata.get("difficulty")).strip().lower()
    return ({"tags": tags} if tags else {}) | (
        {"difficulty": difficulty} if difficulty in get_args(Difficulty) else {}
    )
