"""Choose the Python that runs a project's agent, and find its packages."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec

from seatrial.core.base import Record
from seatrial.core.errors import InputError
from seatrial.files import python_facts
from seatrial.files.project import find_project

VARIABLE = "SEATRIAL_PYTHON"
_SEARCH = "project"
"""The value of the variable that asks for the project's own Python, however Seatrial was installed."""
_ENVIRONMENT_NAMES = (".venv", "venv", "env", ".env")
_PROBE_SECONDS = 60


class Interpreter(Record, frozen=True):
    """A Python, with the environment that it runs in."""

    executable: str
    version: str
    release: list[int]
    """The major and minor version."""
    abi: str
    """Two Pythons can load the same compiled packages only if this is equal."""
    prefixes: list[str]
    libraries: list[str]
    """The folders of its installed packages."""
    hooked: list[str]
    """The editable packages that setuptools reaches through an import hook, and not through `sys.path`."""

    @property
    def is_ours(self) -> bool:
        return os.path.realpath(self.prefixes[0]) == os.path.realpath(sys.prefix)

    @property
    def name(self) -> str:
        return f"Python {'.'.join(map(str, self.release))} at {self.executable}"

    @property
    def search_path(self) -> str:
        """The agent's PATH, on which `python` is this one."""
        return os.pathsep.join([os.path.dirname(self.executable), os.environ.get("PATH", os.defpath)])


@cache
def own_interpreter() -> Interpreter:
    """Describe the Python that runs Seatrial."""
    return msgspec.convert(python_facts.facts(), Interpreter)


def project_interpreter(folder: Path) -> Interpreter:
    """Choose the Python for the project that holds `folder`. It runs that Python, so the project must be trusted.

    Raises `InputError` if the chosen one does not start.
    """
    named = os.environ.get(VARIABLE, "").strip()
    if named and named != _SEARCH:
        path = os.path.expanduser(named)
        if not (found := shutil.which(f"{path}/bin/python" if os.path.isdir(path) else path)):
            raise InputError(
                f"{VARIABLE} is {named!r}, which is neither a Python nor a virtual environment. "
                "Give a path such as .venv/bin/python."
            )
        return _probe(os.path.abspath(found))
    if (named or _is_lone_tool()) and (found := next(_candidates(folder.resolve()), None)):
        return _probe(found)
    return own_interpreter()


def unused_environment(folder: Path) -> Path | None:
    """Return the project's virtual environment, unless it is the one that runs Seatrial."""
    found = next(_environments_of(folder.resolve()), None)
    return found if found and found.resolve() != Path(sys.prefix).resolve() else None


def _candidates(folder: Path) -> Iterator[str]:
    def other(name: str) -> list[Path]:
        value = os.environ.get(name)
        return [Path(value)] if value and os.path.realpath(value) != os.path.realpath(sys.prefix) else []

    for environment in (*other("VIRTUAL_ENV"), *_environments_of(folder), *other("CONDA_PREFIX")):
        if os.path.lexists(python := environment.absolute() / "bin" / "python"):
            yield str(python)
    ours = os.path.dirname(sys.executable)
    folders = os.pathsep.join(each for each in os.get_exec_path() if each != ours)
    for name in ("python", "python3"):
        if found := shutil.which(name, path=folders):
            yield os.path.abspath(found)


def _environments_of(folder: Path) -> Iterator[Path]:
    top = find_project(folder)
    for each in (folder, *folder.parents):
        if each.is_relative_to(top):
            yield from (each / name for name in _ENVIRONMENT_NAMES if (each / name / "pyvenv.cfg").is_file())


def _is_lone_tool() -> bool:
    """Whether pipx or uv installed Seatrial in an environment of its own, with no packages added for an agent."""
    prefix = Path(sys.prefix)
    if (receipt := prefix / "uv-receipt.toml").is_file():
        import tomllib

        return len(tomllib.loads(receipt.read_text())["tool"]["requirements"]) == 1
    if (record := prefix / "pipx_metadata.json").is_file():
        return not json.loads(record.read_text()).get("injected_packages")
    return False


def _probe(python: str) -> Interpreter:
    if python == sys.executable:
        return own_interpreter()
    try:
        done = subprocess.run(
            [python, python_facts.__file__],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            check=True,
        )
        found = msgspec.json.decode(done.stdout.strip().rpartition(b"\n")[2], type=Interpreter)
    except (OSError, subprocess.SubprocessError, msgspec.DecodeError) as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip()[-300:]
        raise InputError(
            f"The agent's Python, {python}, does not start: {said or getattr(error, 'strerror', None) or 'no answer'}. "
            f"Create that environment again, or set {VARIABLE} to another."
        ) from None
    return own_interpreter() if found.is_ours else found
