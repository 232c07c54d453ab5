"""Tell whether an agent replaced a program that the tests run, and so could write their reward for them."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath

from seatrial.core.errors import PlatformError
from seatrial.sandbox.containers import image
from seatrial.sandbox.containers.session import EngineSession

_PRELOAD = "/etc/ld.so.preload"
_COMMENT = re.compile(r"(?m)^\s*#(?!!).*")
_WORD = re.compile(r"[A-Za-z_][\w.+-]*")
# For each name that is a program, prints every path that is tried in finding it, through all links.
_LOOK_UP = r"""
[ -z "$BASH_ENV" ] || echo "bash $BASH_ENV"
while read -r name; do
    type -P -- "$name" >/dev/null || continue
    IFS=:
    for folder in $PATH; do
        path=$folder/$name
        for _ in {1..16}; do
            echo "$name $path"
            cd -P "${path%/*}/" 2>/dev/null || break
            path=${PWD%/}/${path##*/}
            echo "$name $path"
            [ -L "$path" ] && link=$(readlink "$path") || break
            [[ $link = /* ]] && path=$link || path=$PWD/$link
        done
        [ ! -x "$folder/$name" ] || break
    done
done
exit 0
"""


async def find_programs(
    session: EngineSession, image_id: str, tests: Path, keep: Collection[str]
) -> dict[str, str]:
    """Find the image's programs that the tests' shell scripts name. Returns each one's name by its paths."""
    scripts = (each for each in tests.rglob("*.sh") if each.is_file() and not each.is_symlink())
    text = "\n".join(each.read_text(errors="replace") for each in scripts)
    names = {"bash", *_WORD.findall(_COMMENT.sub("", text))}
    arguments = [*image.common_arguments(session.label), "--network=none", "--entrypoint=/bin/bash", image_id]
    listing = "".join(f"{name}\n" for name in sorted(names)).encode()
    done = await session.engine.run("run", "--rm", "-i", *arguments, "-c", _LOOK_UP, stdin=listing)
    if done.code:
        raise PlatformError(f"The task's image could not run /bin/bash: {done.error_summary}")
    found = {path: name for name, _, path in (line.partition(" ") for line in done.output.splitlines())}
    found |= {"/bin/bash": "bash", _PRELOAD: "ld.so.preload"}
    return {path: name for path, name in found.items() if path.startswith("/") and name not in keep}


def replaced_program(programs: Mapping[str, str], diff: str) -> str | None:
    """Say which program was replaced, from the engine's list of a container's changed paths."""
    changed = {line[2:] for line in diff.split("\n")}
    # A folder is listed whenever something in it is. Listed alone, it may have become a link. The engine
    # itself touches /etc.
    replaced = changed - {path.rpartition("/")[0] for path in changed} - {"/etc"}
    for path, name in programs.items():
        hit = (
            [path]
            if path in changed
            else [each for each in PurePosixPath(path).parents if str(each) in replaced]
        )
        if hit:
            return (
                f"the agent changed {hit[0]}, which the tests rely on, so their reward could be forged. If the "
                f"task calls for that, write `keep: [{name}]` under `harbor`"
            )
    return None
