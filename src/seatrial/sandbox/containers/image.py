"""Build the engine arguments that run an `image` agent and its network anchor."""

import math
import os
import resource
import sys
from pathlib import Path

import msgspec

from seatrial.core.base import Record
from seatrial.core.errors import InputError, PlatformError
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.containers import trust
from seatrial.sandbox.containers.engine import Engine
from seatrial.sandbox.containers.private import ENTER_WORKSPACE, with_links
from seatrial.sandbox.containers.session import EngineSession
from seatrial.sandbox.guest.confining.view import is_secret
from seatrial.sandbox.guest.protocol import NAMESPACE_GATEWAY

_EMPTY_IMAGE = "localhost/seatrial-empty:1"
_PACKAGE = Path(__file__).parents[2]
_PULL_SECONDS = 3600
# Holds the agent back until its trial, and stays as process 1 so that the agent's signals work as usual.
_GATE = f'echo; read go || exit; if [ "$go" ]; then {ENTER_WORKSPACE} fi; "$@"; exit $?'
_NO_SUCH_COMMAND = 9


class _Defaults(Record, frozen=True, rename="pascal"):
    entrypoint: list[str] | None = None
    cmd: list[str] | None = None
    working_dir: str | None = None
    env: list[str] | None = None


class _Inspected(Record, frozen=True, rename="pascal"):
    id: str
    config: _Defaults = _Defaults()


class Launch(Record, frozen=True):
    arguments: list[str]
    gated: bool
    """Whether a container can be started ahead of its trial. That takes a shell in the image."""
    image_id: str


def common_arguments(label: str, *, read_only: bool = True) -> list[str]:
    confined = ["--cap-drop=ALL", "--security-opt=no-new-privileges", *["--read-only"] * read_only]
    return [
        f"--label={label}",
        "--pull=never",
        *confined,
        *ulimits(),
        "--log-driver=none",
        "--stop-timeout=0",
    ]


def ulimits() -> list[str]:
    """An engine's own defaults may be more than it is allowed to grant."""
    arguments = []
    ceilings = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
    for name, kind in ceilings.items():
        hard = resource.getrlimit(kind)[1]
        ceiling = 32_768 if hard == resource.RLIM_INFINITY else min(hard, 32_768)
        arguments.append(f"--ulimit={name}={ceiling}:{ceiling}")
    return arguments


async def find_image(engine: Engine, name: str) -> _Inspected:
    """Describe an image, pulling it if it is not on this machine."""
    return await _inspect(engine, name) or await _pull(engine, name)


async def plan_launch(session: EngineSession, config: SandboxConfig, common: list[str]) -> Launch:
    mounts = [_mount(config, target, source) for target, source in config.agent.mounts.items()]
    mounts += [_read_only(file, file) for file in sorted(set(filter(_is_own_file, config.env.values())))]
    engine, name = session.engine, config.agent.image or ""
    image = await find_image(engine, name)
    command = list(config.agent.command) or [*(image.config.entrypoint or ()), *(image.config.cmd or ())]
    if config.runs_commands:
        command = ["/bin/sh"]  # It reads each task's command as its input.
    if not command:
        raise InputError(f"The image {name} has no command of its own. Give the agent a `command`.")
    env = config.environment(NAMESPACE_GATEWAY)
    options = [*common, *mounts, *_limits(config), *(f"--env={key}={value}" for key, value in env.items())]
    linked = await with_links(session, config, image.id, image.config.working_dir or "/")
    shell = ["--entrypoint=/bin/sh", linked, "-c"]
    look = f'{trust.search_script(config)}command -v "$0" || exit {_NO_SUCH_COMMAND}'
    probe = await engine.run("run", "--rm", "--network=none", *options, *shell, look, command[0])
    if probe.code == _NO_SUCH_COMMAND:
        raise InputError(f"The image {name} has no program {command[0]!r}. Check the agent's `command`.")
    options += trust.arguments(config, session.folder, probe.output, image.config.env or ())
    if not probe.code:
        return Launch([*options, *shell, _GATE, "sh", *command], gated=True, image_id=image.id)
    if "/bin/sh" not in probe.errors:
        raise PlatformError(f"{engine.name} could not start {name}: {probe.error_summary}")
    if config.runs_commands:
        raise InputError(f"The image {name} has no /bin/sh, which running a command in a workspace needs.")
    return Launch(
        [*options, f"--entrypoint={command[0]}", linked, *command[1:]], gated=False, image_id=image.id
    )


async def plan_anchor(engine: Engine, folder: str) -> list[str]:
    """Arguments that run anchor.py on this very Python, mounted into an empty image."""
    if not await _inspect(engine, _EMPTY_IMAGE):
        empty_archive = bytes(10_240)
        done = await engine.run("import", "-", _EMPTY_IMAGE, stdin=empty_archive)
        if done.code:
            raise PlatformError(f"{engine.name} could not make an empty image: {done.error_summary}")
    script, python = str(Path(__file__).with_name("anchor.py")), os.path.realpath(sys.executable)
    paths = {"/usr", "/lib", "/lib64", "/nix/store", "/etc/ld.so.cache", script, folder}
    paths |= {python, os.path.realpath(Path(sys.base_prefix, "lib"))}
    mounts = [_read_only(os.path.realpath(path), path) for path in sorted(paths) if os.path.exists(path)]
    libraries = f"--env=LD_LIBRARY_PATH={os.path.realpath(Path(sys.base_prefix, 'lib'))}"
    # It runs only our script, and must reach the harness's files whoever owns them.
    access = ["--security-opt=label=disable", f"--user={own_user(engine)}"]
    access.append("--sysctl=net.ipv4.ip_unprivileged_port_start=0")
    return ["--network=none", *access, *mounts, libraries, _EMPTY_IMAGE, python, "-I", "-S", script]


def own_user(engine: Engine) -> str:
    """Name the user in a container who is this user outside it."""
    is_rootless = engine.name == "podman" or "/run/user/" in os.environ.get("DOCKER_HOST", "")
    return "0:0" if is_rootless else f"{os.getuid()}:{os.getgid()}"


async def _inspect(engine: Engine, name: str) -> _Inspected | None:
    done = await engine.run("image", "inspect", "--", name)
    return None if done.code else msgspec.json.decode(done.output, type=list[_Inspected])[0]


async def _pull(engine: Engine, name: str) -> _Inspected:
    await engine.check()
    done = await engine.run("pull", "--quiet", "--", name, seconds=_PULL_SECONDS)
    if image := await _inspect(engine, name):
        return image
    raise InputError(
        f"The image {name} is not on this machine, and could not be pulled: {done.error_summary}"
    )


def _limits(config: SandboxConfig) -> list[str]:
    limits = config.limits
    arguments = [
        f"--memory={limits.memory_mb}m",
        f"--memory-swap={limits.memory_mb}m",
        f"--pids-limit={limits.processes + 1}",
        f"--tmpfs=/tmp:rw,exec,mode=1777,size={limits.scratch_mb}m",
    ]
    if limits.cpu_seconds:
        seconds = math.ceil(limits.cpu_seconds)
        arguments.append(f"--ulimit=cpu={seconds}:{seconds + 1}")
    return arguments


def _mount(config: SandboxConfig, target: str, written: str) -> str:
    source = (config.folder / Path(written).expanduser()).resolve()
    if not source.exists():
        raise InputError(f"The agent mounts {written}, but {source} does not exist.")
    hidden = [(config.folder / each).resolve() for each in config.hidden]
    exposed = [path for path in hidden if path.is_relative_to(source) or source.is_relative_to(path)]
    exposed += [
        path for path in (source, *source.rglob("*")) if is_secret(str(path)) and path not in config.exposed
    ]
    if exposed:
        raise InputError(
            f"Mounting {written} would show {exposed[0]} to the agent. Mount a folder of data alone. "
            "If it needs a file of credentials, list that under `expose`."
        )
    return _read_only(str(source), target)


def _is_own_file(value: str) -> bool:
    """Whether a variable names a file that comes with Seatrial, such as a provider's placeholder login."""
    return value.startswith(f"{_PACKAGE}/") and value == os.path.normpath(value) and os.path.isfile(value)


def _read_only(source: str, target: str) -> str:
    if ":" in source + target:
        raise InputError(f"A container cannot mount {source} at {target}: a path with a colon. Rename it.")
    return f"--volume={source}:{target}:ro"
