"""Give a container its slot's private folders, and run a task's own command in it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from seatrial.core.ports import AgentResult
from seatrial.sandbox import endings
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
