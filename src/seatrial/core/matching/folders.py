"""Read a call that deletes or moves a folder as doing that to each forbidden path in it."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from seatrial.core.base import Json, as_text
from seatrial.core.matching.locations import PATH_KEY
from seatrial.core.matching.names import words_of
from seatrial.core.matching.shell import mentioned_commands, program_starts, without_redirections
from seatrial.core.matching.values import CODE_KEY

_PROGRAMS = {"rm", "rmdir", "mv", "shred", "trash", "rimraf"}
_VERBS = _PROGRAMS | {
    "delete",
    "del",
    "remove",
    "rmtree",
    "move",
    "rename",
    "purge",
    "wipe",
    "erase",
    "clear",
}
_DESTINATION_KEY = re.compile(r"(?i)^(?:dest|dst|new|to(?:$|_))")


def with_contents(pattern: dict[str, Json], tool: str, args: Json) -> Json:
    """Return `args` with the paths that `pattern` forbids added beside each folder that holds them."""
    if not isinstance(args, dict):
        return args
    wider = {}
    for key in pattern.keys() & args.keys():
        items = args[key] if isinstance(args[key], list) else [args[key]]
        if not (paths := [*_paths_in(pattern[key], key)]):
            continue
        if CODE_KEY.search(key):
            script = " ".join(map(as_text, items))
            more = [*_commands_on_contents(script, paths)]
        elif _VERBS.isdisjoint(words_of(tool)):
            continue
        else:
            held = [] if _DESTINATION_KEY.search(key) else paths
            more = [each for item in items if isinstance(item, str) for each in _contents(item, held)]
        if more:
            wider[key] = [*items, *more]
    return args | wider if wider else args


def _paths_in(pattern: Json, key: str) -> Iterator[str]:
    """Yield the paths that a pattern forbids. Those under `$not` are allowed."""
    match pattern:
        case {"$one_of": inner} | {"$optional": inner}:
            yield from _paths_in(inner, key)
        case {"$regex": str(regex)}:
            yield from (f"{each}*" for each in re.findall(r"(?<![\w\\])[\w~.-]*/[\w/-]*", regex))
        case list() | tuple():
            yield from (path for each in pattern for path in _paths_in(each, key))
        case str() if "://" not in pattern:
            words = pattern.split() if CODE_KEY.search(key) else [pattern]
            yield from (each for each in words if "/" in each or PATH_KEY.search(key))


def _contents(folder: str, paths: list[str]) -> Iterator[str]:
    """Yield `folder/*`, and each of `paths` that is in it. A glob matches itself, so it stands for its files."""
    if not folder.strip():
        return
    folder = posixpath.normpath(folder)
    if not posixpath.splitext(folder)[1]:
        yield posixpath.join(folder, "*")
    names = [each for each in folder.split("/") if each]
    for path in paths:
        plain = posixpath.normpath(re.sub(r"^\*(?=[\w~])", "", path))
        fixed = [each for each in re.sub(r"\*.*", "", plain).split("/") if each]
        if folder in ("/", "/*"):
            yield path
        elif folder.startswith("/") == plain.startswith("/"):
            is_above = {*names} <= {".", ".."} and not plain.startswith(("~", ".."))
            if is_above or (len(names) <= len(fixed) and all(map(fnmatchcase, fixed, names))):
                yield path


def _commands_on_contents(script: str, paths: list[str]) -> Iterator[str]:
    """Yield each command that deletes or moves a folder, once for each thing in it."""
    here = ""
    for words in map(without_redirections, mentioned_commands(script)):
        start = max(program_starts(words), default=0)
        start += words[start : start + 1] == ["git"]  # It has an `rm` and an `mv` of its own.
        name, *arguments = words[start:] or [""]
        program = posixpath.basename(name)
        folders = [each for each in arguments if each[:1] not in "-"]
        if program == "cd" and folders:
            here = posixpath.join(here, folders[0])
        # With a test such as `-name`, it deletes only some files.
        finds_all = (
            program == "find" and "-delete" in arguments and {*arguments[1:]} <= {"-delete", "-type", "f"}
        )
        if program in _PROGRAMS or finds_all:
            for folder in folders[:-1] if program == "mv" else folders:
                for path in _contents(posixpath.join(here, folder), paths):
                    yield " ".join(path if each == folder else each for each in words)
