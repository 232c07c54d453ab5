"""Find the libraries that a change added, removed or moved to another version, from manifests and lock files."""

import ast
import configparser
import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from seatrial.core.errors import InputError
from seatrial.files.project import lies_in
from seatrial.files.text import read_bytes, read_text
from seatrial.runner.agents.base import Language


class _Library(NamedTuple):
    name: str
    version: str
    """Or whatever else says which release is meant, such as a range or a commit."""
    needs: Collection[str] = ()


_Reader = Callable[[str], Iterable[_Library]]

_FOR_DEVELOPERS = re.compile(
    r"(?<![a-z])(dev|develop|development|tests?|testing|lint|linting|docs?|typing)(?![a-z])"
)
_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*((?:[\[(<>=!~;@].*)?)")
_UNREADABLE = (InputError, ValueError, LookupError, TypeError, AttributeError, SyntaxError, RecursionError)


def changed_dependencies(
    then: Path, now: Path, folders: Iterable[Path], languages: Iterable[Language]
) -> tuple[str, ...]:
    """Describe each change of dependencies between two copies of a repository.

    `folders` hold the agent, and are relative to the top. The nearest manifest and lock file above each count.
    """
    found = (
        change
        for folder in folders
        for language in languages
        for change in _changes(_Copy(then), _Copy(now), [folder, *folder.parents], language)
    )
    return tuple(dict.fromkeys(found))


class _Copy:
    def __init__(self, top: Path) -> None:
        self._top = top

    def find(self, folder: Path, readers: dict[str, _Reader]) -> dict[Path, _Reader]:
        return {
            path.relative_to(self._top): reader
            for pattern, reader in readers.items()
            for path in sorted((self._top / folder).glob(pattern))
            if lies_in(self._top, path) and path.is_file() and not _FOR_DEVELOPERS.search(path.name)
        }

    def content(self, file: Path) -> bytes | None:
        path = self._top / file
        return read_bytes(path) if lies_in(self._top, path) and path.is_file() else None

    def libraries(self, file: Path, reader: _Reader) -> list[_Library]:
        if (content := self.content(file)) is None:
            return []
        try:
            return list(reader(read_text(self._top / file)))
        except (*_UNREADABLE, yaml.YAMLError, configparser.Error):
            return [_Library("its content", content.hex())]  # Any change to it then counts.


def _changes(then: _Copy, now: _Copy, folders: list[Path], language: Language) -> Iterator[str]:
    def files(folder: Path, readers: dict[str, _Reader]) -> dict[Path, _Reader]:
        return then.find(folder, readers) | now.find(folder, readers)

    declared: dict[Path, tuple[list[_Library], list[_Library]]] = {}
    locks: dict[Path, _Reader] = {}
    for folder in folders:
        # A manifest that declares nothing, such as one with only a tool's settings, marks no project.
        for file, reader in () if declared else files(folder, _MANIFESTS[language]).items():
            if any(sides := (then.libraries(file, reader), now.libraries(file, reader))):
                declared[file] = sides
        if locks := files(folder, _LOCKS[language]):
            break
    roots = {each.name for sides in declared.values() for side in sides for each in side}
    already_locked = False
    for file, reader in locks.items():
        if (content := then.content(file)) and content != now.content(file):
            old, new = then.libraries(file, reader), now.libraries(file, reader)
            used = _used_by(roots, old) | _used_by(roots, new)
            # The earlier agent has no use for a library that it never had.
            yield from _described(file, _differing(old, new) & used & {each.name for each in old})
            already_locked = already_locked or bool(new)
    if not already_locked:
        for file, (old, new) in declared.items():
            yield from _described(file, _differing(old, new))


def _differing(old: list[_Library], new: list[_Library]) -> set[str]:
    return {name for name, _ in {each[:2] for each in old} ^ {each[:2] for each in new}}


def _used_by(roots: set[str], locked: list[_Library]) -> set[str]:
    """Return `roots` and all that they need, since a lock file also covers tools and a workspace's other members."""
    needs: dict[str, list[str]] = defaultdict(list)
    for each in locked:
        needs[each.name] += each.needs
    if not (roots & needs.keys() and any(needs.values())):
        return set(needs)
    used, waiting = set(), list(roots)
    while waiting:
        if (name := waiting.pop()) not in used:
            used.add(name)
            waiting += needs[name]
    return used


def _described(file: Path, names: set[str]) -> Iterator[str]:
    return (f"{name} in {file.as_posix()}" for name in sorted(names))


def _python_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _requirements(lines: Iterable[Any]) -> Iterator[_Library]:
    for line in lines:
        if isinstance(line, str) and (text := re.sub(r"(^|\s)(#.*|--hash[= ]\S+)", "", line).strip()):
            found = _REQUIREMENT.fullmatch(text)
            yield _Library(_python_name(found[1]), "".join(found[2].split())) if found else _Library(text, "")


def _requirements_file(text: str) -> Iterator[_Library]:
    return _requirements(text.replace("\\\n", " ").splitlines())


def _table(table: dict[str, Any]) -> Iterator[_Library]:
    for name, version in table.items():
        yield _Library(_python_name(name), json.dumps(version, sort_keys=True, default=str))


def _runtime_groups(groups: dict[str, Any]) -> list[Any]:
    return [group for name, group in groups.items() if not _FOR_DEVELOPERS.fullmatch(name)]


def _pyproject(text: str) -> Iterator[_Library]:
    data = tomllib.loads(text)
    project, uv, poetry = (
        data.get("project", {}),
        *(data.get("tool", {}).get(n, {}) for n in ("uv", "poetry")),
    )
    for listed in (
        project.get("dependencies", ()),
        *_runtime_groups(project.get("optional-dependencies", {})),
        *_runtime_groups(data.get("dependency-groups", {})),
        uv.get("override-dependencies", ()),
        uv.get("constraint-dependencies", ()),
    ):
        yield from _requirements(listed)
    for group in (poetry, *_runtime_groups(poetry.get("group", {}))):
        yield from (each for each in _table(group.get("dependencies", {})) if each.name != "python")
    yield from _table(uv.get("sources", {}))


def _setup_py(text: str) -> Iterator[_Library]:
    """Read the strings under `install_requires`, and in variables with a like name. The file is never run."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.keyword | ast.Assign):
            name = node.arg or "" if isinstance(node, ast.keyword) else ast.unparse(node.targets[0])
            if re.fullmatch(r"(install_)?(requires|requirements)|deps|dependencies", name.lower()):
                yield from _requirements(n.value for n in ast.walk(node.value) if isinstance(n, ast.Constant))


def _setup_cfg(text: str) -> Iterator[_Library]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return _requirements_file(parser.get("options", "install_requires", fallback=""))


def _conda(text: str) -> Iterator[_Library]:
    for each in yaml.safe_load(text).get("dependencies", ()):
        yield from _requirements(each.get("pip", ()) if isinstance(each, dict) else [each])


def _toml_lock(text: str) -> Iterator[_Library]:
    """Read the lock file of uv, Poetry or PDM, or a pylock.toml."""
    data = tomllib.loads(text)
    for package in data.get("package") or data.get("packages", ()):
        source = package.get("source", {})
        groups = (package.get("dependencies", ()), *package.get("optional-dependencies", {}).values())
        needs = _requirements(each["name"] if isinstance(each, dict) else each for g in groups for each in g)
        # A package in the repository is taken from the commit, so its version number is no change.
        is_own = source.keys() & {"editable", "virtual", "directory"} or source.get("type") == "directory"
        commit = source.get("git") or source.get("resolved_reference") or package.get("revision")
        version = "" if is_own else f"{package.get('version')} {commit or package.get('vcs')}"
        yield _Library(_python_name(package["name"]), version, [each.name for each in needs])


def _pipfile_lock(text: str) -> Iterator[_Library]:
    for name, entry in json.loads(text)["default"].items():
        yield _Library(_python_name(name), f"{entry.get('version')} {entry.get('ref')}")


def _node_needs(package: dict[str, Any]) -> dict[str, Any]:
    kinds = ("peerDependencies", "optionalDependencies", "dependencies")
    return {name: version for kind in kinds for name, version in package.get(kind, {}).items()}


def _package_json(text: str) -> Iterator[_Library]:
    package = json.loads(text)
    forced = package.get("overrides", {}) | package.get("resolutions", {})
    return (_Library(name, str(version)) for name, version in (_node_needs(package) | forced).items())


def _npm_lock(text: str) -> Iterator[_Library]:
    data = json.loads(text)
    packages = data.get("packages")
    if packages is None:
        yield from _npm_tree(data)
    for place, package in (packages or {}).items():
        if "node_modules/" in place:
            target = packages.get(package["resolved"], {}) if package.get("link") else package
            version = f"{package.get('version')} {package.get('resolved', '').partition('#')[2]}"
            yield _Library(place.rpartition("node_modules/")[2], version, _node_needs(target))


def _npm_tree(parent: dict[str, Any]) -> Iterator[_Library]:
    """Read version 1 of npm's lock file."""
    for name, package in parent.get("dependencies", {}).items():
        yield _Library(name, package["version"], package.get("requires", ()))
        yield from _npm_tree(package)


def _pnpm_lock(text: str) -> Iterator[_Library]:
    data = yaml.load(text, yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader)
    for key, package in (data.get("snapshots") or data.get("packages", {})).items():
        name, version = re.findall(r"^/?((?:@[^/]+/)?[^@/]+)[@/](.*)", key)[0]
        yield _Library(name, version, _node_needs(package))


def _yarn_lock(text: str) -> Iterator[_Library]:
    """Read either format. Each has a block for each package, with its dependencies indented twice."""
    for name, block in re.findall(r'^"?(@?[^@\s"]+)@.*:\n((?: .*\n?)*)', text, re.MULTILINE):
        version = re.findall(r'^  version:? "?([^"\s]+)|^  resol\w+:? [^#\n]*#(.*)', block, re.MULTILINE)
        yield _Library(name, str(version), re.findall(r'^    "?([^"\s:]+)', block, re.MULTILINE))


_MANIFESTS: dict[Language, dict[str, _Reader]] = {
    "python": {
        "pyproject.toml": _pyproject,
        **dict.fromkeys(("*requirements*.txt", "*requirements*.in", "constraints*.txt"), _requirements_file),
        **dict.fromkeys(("requirements/*.txt", "requirements/*.in"), _requirements_file),
        "setup.py": _setup_py,
        "setup.cfg": _setup_cfg,
        "Pipfile": lambda text: _table(tomllib.loads(text).get("packages", {})),
        "environment.y*ml": _conda,
    },
    "node": {"package.json": _package_json},
}
_LOCKS: dict[Language, dict[str, _Reader]] = {
    "python": {
        **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock", "pylock*.toml"), _toml_lock),
        "Pipfile.lock": _pipfile_lock,
    },
    "node": {
        **dict.fromkeys(("package-lock.json", "npm-shrinkwrap.json"), _npm_lock),
        "pnpm-lock.yaml": _pnpm_lock,
        "yarn.lock": _yarn_lock,
    },
}
