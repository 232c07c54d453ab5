"""Give a container its slot's private folders, and run a task's own command in it."""

import posixpath
import shlex
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from seatrial.core.errors import InputError, PlatformError
from seatrial.core.ports import AgentResult
from seatrial.sandbox import endings
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.containers.session import EngineSession
from seatrial.sandbox.guest.protocol import INSIDE, WORKSPACE

WORKDIR = f"{INSIDE}/{WORKSPACE}"
# An image names its code from its own working directory, so those words are made absolute before leaving it.
ENTER_WORKSPACE = f"""
for word; do
    shift
    case $word in
        -m) export PYTHONPATH="$PWD${{PYTHONPATH:+:$PYTHONPATH}}" ;;
        /* | -*) ;;
        *.* | */*) if [ -f "$word" ]; then word=${{PWD%/}}/$word; fi ;;
    esac
    set -- "$@" "$word"
done
cd {WORKDIR} || exit
"""


def private_arguments(slot: Path, names: Sequence[str], user: str) -> list[str]:
    """The container runs as the owner of the folders, so that each side can read what the other wrote."""
    volumes = (f"--volume={slot / name}:{INSIDE}/{name}:z" for name in names)
    return [*volumes, f"--user={user}", f"--env=SEATRIAL_PRIVATE={INSIDE}"]


async def with_links(session: EngineSession, config: SandboxConfig, image_id: str, workdir: str) -> str:
    """Return an image in which the usual paths of private files lead to them. It goes with the session.

    A file that was mounted there could not have a journal beside it, as SQLite needs.
    """
    if not (links := _links(config, workdir)):
        return image_id
    engine, context = session.engine, Path(tempfile.mkdtemp(dir=session.folder))
    with tarfile.open(context / "links.tar", "w") as archive:
        for path, target in links.items():
            link = tarfile.TarInfo(path.lstrip("/"))
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
    # Docker builds only from a name, and podman would leave an image for each line.
    base, options = (image_id, ["--layers=false"]) if engine.name == "podman" else (config.agent.image, [])
    (context / "Dockerfile").write_text(f"FROM {base}\nADD links.tar /\n", encoding="utf-8")
    options += [f"--label={session.label}", f"--iidfile={context / 'id'}"]
    done = await engine.run("build", "--quiet", *options, str(context))
    if done.code:
        raise PlatformError(
            f"{engine.name} could not add links to {config.agent.image}: {done.error_summary}"
        )
    return (context / "id").read_text(encoding="ascii").strip()


def _links(config: SandboxConfig, workdir: str) -> dict[str, str]:
    links = {}
    for usual, name in config.private.links.items() if config.private else ():
        path, target = (
            PurePosixPath(posixpath.normpath(posixpath.join("/", workdir, usual))),
            f"{INSIDE}/{name}",
        )
        covering = [each for each in ("/tmp", *config.agent.mounts) if path.is_relative_to(each)]
        if not covering:
            links[str(path)] = target
        elif not any(target in value for value in config.env.values()):
            raise InputError(
                f"A container cannot have a private copy at {path}, since {covering[0]} is mounted over it. "
                "Choose another `path`, or have the agent read it from a `variable`."
            )
    return links


def command_script(command: Sequence[str]) -> bytes:
    """Write what a shell reads to run `command`. It prints to standard output only if it cannot start that."""
    program = shlex.quote(command[0])
    found = (
        f"[ -f {program} ] && [ -x {program} ]" if "/" in command[0] else f"command -v {program} >/dev/null"
    )
    words = " ".join("'" + word.replace("'", r"'\''") + "'" for word in command)
    return f"if {found}; then {words} </dev/null >&2; exit $?; fi; echo missing; exit\n".encode()


def command_result(
    command: Sequence[str], code: int, printed: bytes, latency: float, log: str
) -> AgentResult:
    if printed:
        detail = f"{command[0]!r} could not be started: the image and the workspace have no such program"
        return AgentResult("platform", latency, detail=detail, log=log)
    return AgentResult("completed", latency, log=log, exit_code=endings.from_shell(code))
