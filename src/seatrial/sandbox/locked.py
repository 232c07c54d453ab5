"""Build environments for agents: that of a lock file, and what Seatrial lends to a project's own Python.

None of a lock file's code runs outside a sandbox.
"""

import asyncio
import json
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from seatrial.core.base import digest
from seatrial.core.errors import InputError, PlatformError
from seatrial.files.cache import cache_folder, make_once
from seatrial.files.interpreter import Interpreter, own_interpreter
from seatrial.files.text import input_error, read_text

_BUILD_SECONDS = 1800
_PIN = re.compile(
    r"(?P<name>[A-Za-z0-9][\w.-]*)(?:\[[\w., -]*\])?\s*==\s*(?P<version>\d[\w.!+-]*)"
    r"""(?P<marker>\s*;(?:[\w .()<>=!~]|'[\w .,*+!-]*'|"[\w .,*+!-]*")+?)?"""
    r"(?P<hashes>(?:\s+--hash[= ]\w+:[0-9a-f]+)*)",
    re.ASCII,
)
_SETS_AN_INDEX = re.compile(r"(-i|--index-url|--extra-index-url|--trusted-host|--only-binary)\b")
_THE_PROJECT_ITSELF = re.compile(r"(-e\s+)?(file:)?\./?(\[[\w., -]*\])?")
_OUR_PACKAGE = Path(__file__).resolve().parents[1]
_OUR_NEEDS = ("msgspec", "time-machine")
"""What `task.data` and the frozen clock import."""
_INDEX_FAILURE = re.compile(
    r"Failed to fetch|error sending request|request or response body error|network timeout"
    r"|401 Unauthorized|403 Forbidden"
)
"""Matches uv's messages. Its exit code is the same for an index that refuses a login as for a missing package."""


async def environment_for(lock: Path) -> Path:
    return await _in_cache(lambda: _environment_for(lock))


async def support_for(interpreter: Interpreter, needed: Sequence[str]) -> Path:
    """Return a folder that holds Seatrial, and those of the `needed` packages that `interpreter` lacks."""
    installed = _installed_in(interpreter.libraries) if needed else set()
    pins = {name: metadata.version(name) for name in needed if name not in installed}
    path = cache_folder() / "environments" / digest([pins, interpreter.abi, str(_OUR_PACKAGE)])
    return await _in_cache(lambda: make_once(path, lambda new: _build_support(new, pins, interpreter)))


def _build_support(folder: Path, pins: dict[str, str], interpreter: Interpreter) -> None:
    folder.mkdir()
    (folder / "seatrial").symlink_to(_OUR_PACKAGE)
    if interpreter.abi == own_interpreter().abi:
        for name in pins:
            _copy(metadata.distribution(name), folder)
    elif pins:  # They are compiled, so Seatrial's own copies would not load.
        install = ["install", "--quiet", "--no-deps", "--only-binary=:all:", "--target", str(folder)]
        install += (f"{name}=={version}" for name, version in pins.items())
        python = ["--python", interpreter.executable]
        uv = _find_uv()
        command = [uv, "pip", *install, *python] if uv else [sys.executable, "-m", "pip", *python, *install]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())[-300:]
            raise InputError(
                f"For this suite, Seatrial needs {' and '.join(pins)} in the agent's {interpreter.name}, and "
                f"fetching that failed: {said}\nPut uv on PATH, or install it beside the agent's own packages."
            )


def _installed_in(folders: list[str]) -> set[str]:
    return {(each.name or "").lower().replace("_", "-") for each in metadata.distributions(path=folders)}


def _find_uv() -> str | None:
    return shutil.which("uv", path=own_interpreter().search_path)


async def _in_cache(build: Callable[[], Path]) -> Path:
    try:
        return await asyncio.to_thread(build)
    except OSError as error:
        raise PlatformError(
            f"Cannot build an environment in {cache_folder()}: {error}. Set SEATRIAL_CACHE to a folder with room."
        ) from error


def packages_in(environment: Path) -> Path:
    return environment / "lib" / f"python{sys.version_info.major}.{sys.version_info.minor}" / "site-packages"


def _environment_for(lock: Path) -> Path:
    pins = sorted(pins_in(_exported(lock) if lock.name == "uv.lock" else read_text(lock), lock))
    ours = [sys.version, sys.base_prefix, str(_OUR_PACKAGE), *map(metadata.version, _OUR_NEEDS)]
    return make_once(
        cache_folder() / "environments" / digest([pins, ours]), lambda new: _build(new, pins, lock)
    )


def _build(environment: Path, pins: list[str], lock: Path) -> None:
    """The environment's own Python is not started once it has packages, since it would run their .pth files."""
    scratch, packages = environment.parent, packages_in(environment)
    _uv(lock, scratch, "venv", "--no-project", "--relocatable", "--python", sys.executable, str(environment))
    if pins:
        (scratch / "pins.txt").write_text("\n".join(pins))
        install = ["pip", "install", "--no-deps", "--only-binary=:all:", "--no-compile-bytecode"]
        _uv(lock, scratch, *install, "--python", str(environment / "bin" / "python"), "-r", "pins.txt")
    for name in set(_OUR_NEEDS) - _installed_in([str(packages)]):
        _copy(metadata.distribution(name), packages)
    # The sandbox is read-only, so whatever is not compiled now would be compiled for every run.
    subprocess.run([sys.executable, "-I", "-S", "-m", "compileall", "-qq", packages], capture_output=True)
    if not (packages / "seatrial").exists():
        (packages / "seatrial").symlink_to(_OUR_PACKAGE)


def _copy(distribution: metadata.Distribution, packages: Path) -> None:
    for file in distribution.files or ():
        if ".." not in file.parts and "__pycache__" not in file.parts:
            (packages / file).parent.mkdir(parents=True, exist_ok=True)
            (packages / file).unlink(missing_ok=True)  # It may be a hard link into uv's cache.
            shutil.copy(str(distribution.locate_file(file)), packages / file)


def _exported(lock: Path) -> str:
    """uv reads a copy of the lock alone, so that none of the project's settings applies."""
    own = ({"editable": "."}, {"virtual": "."})
    name = next((each.get("name") for each in read_packages(lock) if each.get("source") in own), None)
    if not isinstance(name, str):
        raise input_error(
            lock, None, "This uv.lock has no project at its top. Name a file that `uv export` wrote."
        )
    with tempfile.TemporaryDirectory(prefix="seatrial-lock-") as scratch:
        shutil.copyfile(lock, Path(scratch, "uv.lock"))
        project = f'[project]\nname = {json.dumps(name)}\nversion = "0"\n[tool.uv.workspace]\n'
        Path(scratch, "pyproject.toml").write_text(project)
        export = ["export", "--frozen", "--offline", "--no-default-groups", "--no-emit-workspace"]
        return _uv(lock, Path(scratch), *export, "--format=requirements.txt", "--python", sys.executable)


def _uv(lock: Path, folder: Path, *arguments: str) -> str:
    if (program := _find_uv()) is None:
        raise InputError("An agent's `lock` is installed by uv. Run `pip install uv`.")
    command = [program, "--color=never", "--no-progress", "--no-python-downloads", *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_BUILD_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise PlatformError(f"uv was still installing {lock.name} after {_BUILD_SECONDS} s.") from None
    if done.returncode:
        whole = " ".join(done.stderr.decode(errors="replace").split())
        said = whole[-1000:]
        if _INDEX_FAILURE.search(whole):
            raise PlatformError(
                f"The package index did not give the packages of {lock.name}: {said}\n"
                "Try again, or check the index and login that uv uses on that machine."
            )
        fix = "Each package needs a wheel for this Python in this machine's index. Else give the agent an `image`."
        raise input_error(lock, None, f"uv could not install this: {said}\n{fix}")
    return done.stdout.decode()


def pins_in(text: str, path: Path) -> list[str]:
    """List the exact versions in requirements.txt text. Nothing else in it, such as an index, reaches uv."""
    pins = []
    for number, line in _logical_lines(text):
        if _SETS_AN_INDEX.match(line) or _THE_PROJECT_ITSELF.fullmatch(line):
            continue
        if not (pin := _PIN.fullmatch(line)):
            message = (
                f"{line!r:.120} is not one version of a published package. Write NAME==VERSION for every "
                "package, as `uv pip compile` does, or give the agent an `image`."
            )
            raise input_error(path, number if path.suffix == ".txt" else None, message)
        if pin["name"].lower() != "seatrial":  # The agent always gets the one that runs it.
            pins.append(f"{pin['name']}=={pin['version']}{pin['marker'] or ''}{pin['hashes']}")
    return pins


def read_packages(path: Path) -> list[dict[str, Any]]:
    """Read the package entries of a uv.lock."""
    try:
        packages = tomllib.loads(read_text(path)).get("package")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise input_error(path, None, f"This is not a uv.lock: {error}. Run `uv lock` again.") from None
    if not (isinstance(packages, list) and all(isinstance(each, dict) for each in packages)):
        raise input_error(path, None, "This uv.lock lists no packages. Run `uv lock` again.")
    return packages


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    start, words = 0, list[str]()
    for number, written in enumerate([*text.split("\n"), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", written).strip()
        start = start if words else number
        words += line.removesuffix("\\").split()
        if words and not line.endswith("\\"):
            yield start, " ".join(words)
            words = []
