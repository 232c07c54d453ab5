"""Try each built-in sandbox to find which ones this host supports."""

import os
import tempfile
from pathlib import Path

from seatrial.core.agent import Agent, SandboxKind
from seatrial.core.base import Record
from seatrial.core.errors import SeatrialError
from seatrial.core.ports import TaskInput
from seatrial.sandbox import forking
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.containers.engine import Engine

_NEEDS_LINUX = "Run on Linux, or add `--sandbox process` to run unconfined."
_SWITCHES = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
}
"""For each setting: the value that forbids user namespaces, and one that allows them."""


class Support(Record, frozen=True, omit_defaults=False):
    kind: SandboxKind
    works: bool
    detail: str
    fix: str | None = None


class Diagnosis(Record, frozen=True):
    default: SandboxKind | None
    """What a run gets when it names no sandbox. None if it would stop."""
    sandboxes: list[Support]


async def diagnose() -> Diagnosis:
    kinds: list[SandboxKind] = ["namespace", "landlock", "process"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.py").write_text("def run(task):\n    return task.input\n")
        found = [await _try(kind, Path(folder)) for kind in kinds] + [await _try_engine(folder)]
    return Diagnosis(next((each.kind for each in found[:2] if each.works), None), found)


async def _try(kind: SandboxKind, folder: Path) -> Support:
    config = SandboxConfig(agent=Agent("probe.py:run"), folder=folder, project=folder, kind=kind)
    sandbox = forking.ForkingSandbox(config)
    try:
        await sandbox.start()
        outcome = await (await sandbox.open_slot()).run(TaskInput("echo"))
    except forking.CannotConfine as error:
        return Support(kind, False, error.reasons[kind], _fix(kind))
    except SeatrialError as error:
        return Support(kind, False, str(error))
    finally:
        await sandbox.close()
    works = outcome.output == "echo"
    return Support(kind, works, _strength(kind) if works else outcome.detail)


async def _try_engine(folder: str) -> Support:
    if not forking.ON_LINUX:
        return Support("container", False, "it needs Linux", "Run on Linux.")
    try:
        engine = Engine(folder)
        await engine.check()
    except SeatrialError as error:
        return Support("container", False, str(error), "Only `image` agents need podman or Docker.")
    return Support("container", True, f"{engine.name} answers; used for `image` agents")


def _strength(kind: SandboxKind) -> str:
    if kind == "namespace":
        return "own files, processes and network"
    if kind == "process":
        return "confines nothing; used only when asked for"
    from seatrial.sandbox.guest.confining import landlock

    signals = "" if landlock.version() >= landlock.WITH_SIGNALS else "; can signal your other processes"
    return f"no secrets or writes, but sees file names and can reach one TCP port of any host{signals}"


def _fix(kind: SandboxKind) -> str:
    if not forking.ON_LINUX:
        return _NEEDS_LINUX
    if kind == "landlock":
        return f"Boot Linux 6.7 or later (this is {os.uname().release}) with `landlock` in its lsm= list."
    for name, (forbids, allows) in _SWITCHES.items():
        setting = Path("/proc/sys", *name.split("."))
        if os.access(setting, os.R_OK) and setting.read_text().strip() == forbids:
            return f"sudo sysctl -w {name}={allows}"
    return (
        "Use Linux 5.12 or later. Inside Docker, add --security-opt with each of seccomp=unconfined, "
        "apparmor=unconfined and systempaths=unconfined."
    )
