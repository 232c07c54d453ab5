"""Get a task's image, and copy its scripts to where containers can be given them. This is done once a run."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from seatrial.core.base import Record, digest
from seatrial.core.errors import PlatformError
from seatrial.core.harbor import HarborTask
from seatrial.files.harbor_task import TaskFolder
from seatrial.sandbox.containers import image
from seatrial.sandbox.containers.session import EngineSession
from seatrial.sandbox.containers.tasks.programs import find_programs


class StepFiles(Record, frozen=True):
    tests: Path
    solution: Path | None
    programs: dict[str, str]
    """The paths by which the tests find the image's programs, each with the program's name."""


class PreparedTask(Record, frozen=True):
    task: TaskFolder
    image_id: str
    workdir: str
    steps: tuple[StepFiles, ...]


async def prepare(session: EngineSession, task: TaskFolder, settings: HarborTask) -> PreparedTask:
    """Raises `InputError` or `PlatformError` if the task cannot run."""
    if task.unsupported:
        raise PlatformError(
            f"The task needs {' and '.join(task.unsupported)}, which Seatrial cannot give it."
        )
    name = settings.image or task.environment.docker_image or await _build(session, task)
    found = await image.find_image(session.engine, name)
    steps = []
    for step in task.steps:
        tests = _staged(session, step.tests, "test.sh")
        solves = (step.solution / "solve.sh").is_file()
        solution = _staged(session, [step.solution], "solve.sh") if solves else None
        steps.append(StepFiles(tests, solution, await find_programs(session, found.id, tests, settings.keep)))
    workdir = task.environment.workdir or found.config.working_dir or "/"
    return PreparedTask(task, found.id, workdir, tuple(steps))


def image_name(context: Path) -> str:
    """Name the image of a task's Dockerfile. It stays, so that the engine's cache serves the next run."""
    return f"localhost/seatrial-task:{digest(ascii(str(context.resolve())))}"


async def _build(session: EngineSession, task: TaskFolder) -> str:
    context, name = str(task.context.resolve()), image_name(task.context)
    arguments = ["--force-rm", f"--tag={name}", f"--file={context}/Dockerfile", *image.ulimits(), context]
    done = await session.engine.run("build", *arguments, seconds=task.environment.build_timeout_sec)
    if done.code:
        raise PlatformError(
            f"{task.context}/Dockerfile did not build: {done.error_summary}. To use an image that you have, "
            "name it as `image` under `harbor`."
        )
    return name


def _staged(session: EngineSession, folders: Iterable[Path], script: str) -> Path:
    """Lay folders over each other, readable by whichever user the container runs as."""
    copy = Path(tempfile.mkdtemp(dir=session.folder))
    for folder in folders:
        for source in sorted(folder.rglob("*")):
            target = copy / source.relative_to(folder)
            if not target.is_dir() or target.is_symlink():
                target.unlink(missing_ok=True)
            if source.is_symlink():  # Not followed, since it could lead to any file of this machine.
                target.symlink_to(source.readlink())
            elif source.is_dir():
                target.mkdir(exist_ok=True)
                target.chmod(0o755)
            else:
                shutil.copyfile(source, target)
                target.chmod(0o755 if target == copy / script or os.access(source, os.X_OK) else 0o644)
    copy.chmod(0o755)
    return copy
