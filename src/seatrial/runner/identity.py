"""Identify a version of an agent by all that it can read. Resumes, `--incremental` and reports share it."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from seatrial.core.base import digest, digest_bytes
from seatrial.core.suite import Suite
from seatrial.files.survey import Survey, is_blank_log, survey
from seatrial.providers.provider import Provider
from seatrial.providers.secrets import Scrubber
from seatrial.runner.agents.base import kind_of
from seatrial.runner.git.repository import git
from seatrial.runner.trial.environment import storable
from seatrial.runner.trial.runner import TrialRunner
from seatrial.sandbox.config import SandboxConfig

Identity = dict[str, str]
"""A digest of each of `PARTS`."""

PARTS = {
    "definition": "the agent's settings or tool descriptions",
    "files": "the agent's code or other files of its project",
    "variables": "the agent's variables",
    "packages": "the installed packages",
    "program": "the agent's interpreter or command",
    "image": "the agent's image",
    "providers": "the providers' addresses",
    "service": "the service at the agent's `url` may have",
    "queries": "the queries that are newer than their snapshot",
    "database": "the database's content",
    "hidden": "the files under `hide`, which scorers and mock tools may read,",
}
OF_THE_MACHINE = ("packages", "program", "providers")
"""Workers share a run, and are not required to agree on these."""


def identify(runner: TrialRunner) -> Identity:
    """Digest all but the image, which is known only once the sandbox has started."""
    config, suite, surveys = runner.config, runner.suite, runner.visibility.surveys
    # A module that is named by a file may lie outside the project.
    entry = [_hashed(config.folder / name) for name in kind_of(config.agent).files()]
    files = [entry, sorted(_contents(each, config.hidden) for each in surveys)]
    program = _program(config)
    environments = [path for each in surveys for path in each.environments]
    libraries = [
        *map(Path, config.interpreter.libraries),
        *_libraries_in(environments + _environment_of(program)),
    ]
    identity = {
        "definition": digest([config.agent, _tool_descriptions(suite)]),
        "files": digest(files),
        "variables": _variables(runner.environment.agent_env, files),
        "packages": digest(sorted({each for folder in set(libraries) for each in _packages(folder)})),
        "program": digest(
            [config.interpreter.version, program and survey(program.resolve()).files[""].content]
        ),
        "providers": digest({name: _provider(each) for name, each in runner.providers.items()}),
    }
    if kind_of(config.agent).runs_elsewhere:
        identity["service"] = os.urandom(12).hex()  # It is never known to be the same as before.
    if suite.source.added_queries:
        identity["queries"] = digest(suite.source.added_queries)
    if runner.databases:
        identity["database"] = runner.databases.digest
    if suite.hide and suite.source.digests:
        # The suite's own files are covered case by case.
        folder, own = Path(suite.source.folder), tuple(map(Path, suite.source.files))
        named = (survey((folder / name).resolve(), runner.visibility.private) for name in suite.hide)
        identity["hidden"] = digest(
            [_contents(each, [*own, *each.of_kind("output"), *each.of_kind("credential")]) for each in named]
        )
    return identity


def _provider(provider: Provider) -> list[object]:
    """A header can choose the model behind a proxy. A secret one is left out, as keys are."""
    api = provider.api
    headers = Scrubber(api.added_secrets).data(api.added_headers)
    variables = api.agent_environment({}) if api.in_use or not api.on_demand else None
    return [provider.endpoint.url(), provider.settings.api, headers, variables]


def agent_digest(identity: Identity) -> str:
    return digest({part: value for part, value in identity.items() if part not in ("hidden", "database")})


def first_change(before: Identity, now: Identity, ignored: Iterable[str] = ()) -> str | None:
    """Say which part differs, or return None."""
    changed = (part for part in PARTS if part not in ignored and before.get(part) != now.get(part))
    return next((f"{PARTS[part]} changed" for part in changed), None)


def installed_files(config: SandboxConfig) -> list[str]:
    """Digest every installed file. It is too slow for each run, but shows an edit made by hand."""
    return [digest(_contents(survey(Path(folder)), ())) for folder in config.interpreter.libraries]


def project_folders(runner: TrialRunner) -> list[list[str]]:
    """List the folders that the agent can see. They are no part of its identity, as git keeps no empty one."""
    hidden = tuple(f"{path}/" for path in runner.config.hidden)
    return sorted(
        sorted(ascii(name) for name in found.folders if not f"{found.root}/{name}".startswith(hidden))
        for found in runner.visibility.surveys
    )


def project_files(runner: TrialRunner) -> dict[str, str]:
    """Return a digest of each file that the agent can read in its project, by path from there."""
    project, files = runner.config.project, dict[str, str]()
    for found in runner.visibility.surveys:
        if found.root.is_relative_to(project):
            prefix = "" if found.root == project else f"{found.root.relative_to(project)}/"
            files |= {prefix + name: content for name, content in _readable(found, runner.config.hidden)}
    return files


def _readable(found: Survey, hidden: Sequence[Path]) -> Iterator[tuple[str, str]]:
    root = f"{found.root}/"
    names = {f"{path}/".removeprefix(root) for path in hidden if f"{path}/".startswith(root)}
    folders = tuple(name for name in names if name[:-1] not in found.files)
    for name, file in found.files.items():
        if not (f"{name}/" in names or name.startswith(folders) or is_blank_log(name, file)):
            yield name, file.content + "x" * file.executable


def _contents(found: Survey, hidden: Sequence[Path]) -> str:
    lines = sorted(map("\0".join, _readable(found, hidden)))
    return digest_bytes("\0".join(lines).encode(errors="surrogateescape"))


def _variables(variables: dict[str, str], files: object) -> str:
    """Digest the real values. With a secret among them, use a slow hash and a salt that is not stored."""
    if storable(variables) == variables:
        return digest(variables)
    salt = digest(["salt", files]).encode()
    return hashlib.scrypt(digest(variables).encode(), salt=salt, n=2**14, r=8, p=1, dklen=12).hex()


def _tool_descriptions(suite: Suite) -> list[str]:
    shown = [suite.tools, *(case.tools for case in suite.cases if case.tools)]
    return sorted(
        {digest([name, tool.description, tool.parameters]) for tools in shown for name, tool in tools.items()}
    )


def _program(config: SandboxConfig) -> Path | None:
    if config.agent.image or not config.agent.program:
        return None
    word = config.agent.program[0]
    own = config.interpreter.search_path
    found = shutil.which(config.folder / word if "/" in word else word, path=config.env.get("PATH", own))
    return Path(found) if found else None


def _environment_of(program: Path | None) -> list[Path]:
    return [program.parent.parent] if program else []


def _libraries_in(environments: Iterable[Path]) -> list[Path]:
    return [path.resolve() for each in environments for path in each.glob("lib/python*/*-packages")]


def _packages(folder: Path) -> Iterator[str]:
    """Digest each package by the hashes in its RECORD, and anything that no RECORD lists by its content."""
    names, listed = set(os.listdir(folder)), {"seatrial", "__pycache__"}
    for name in (each for each in names if each.endswith(".dist-info")):
        with suppress(OSError):
            lines = (folder / name / "RECORD").read_bytes().splitlines()
            listed |= {
                name,
                *map(os.fsdecode, {line.partition(b",")[0].partition(b"/")[0] for line in lines}),
            }
            if not name.startswith("seatrial-"):  # So that a run which met a fault of ours can be resumed.
                code = b"\n".join(sorted(_essential(lines)))
                yield f"{name} {digest_bytes(code)}"
    for name in names - listed:
        yield f"{name!a} {_contents(survey(folder / name), ())}"


def _essential(lines: list[bytes]) -> list[bytes]:
    """Leave out the lines of a RECORD that depend on when or where the package was installed."""
    # On bytes, `in` is several times slower than `find`.
    return [
        line
        for line in lines
        if line.find(b".pyc,") < 0 and line.find(b".dist-info/") < 0 and line[:3] != b"../"
    ]


def _hashed(path: Path) -> str:
    """Return the id that git would give the file, or "" if it cannot be read."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return ""
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


_SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".go", ".j2", ".jinja", ".prompt")


def digest_of_0_1(runner: TrialRunner, *, submitted: bool) -> str:
    """Return the narrower digest that Seatrial 0.1 stored, so that its runs can be resumed."""
    config = runner.config
    folder, hidden = config.project, runner.visibility.named
    if submitted:
        ids: Mapping[str, str] = {name: _hashed(folder / name) for name in _walk(folder, ("__pycache__",))}
    else:
        ids = _tracked_and_source_files(folder)
    private = tuple(f"{os.path.relpath(path, folder)}/" for path in hidden)
    sources = {ascii(name): id for name, id in ids.items() if not f"{name}/".startswith(private)}
    entry = "".join(_hashed(config.folder / name) for name in kind_of(config.agent).files())
    variables = storable(runner.environment.agent_env)
    return digest([config.agent, sources, entry, variables, _tool_descriptions(runner.suite)])


def _tracked_and_source_files(folder: Path) -> dict[str, str]:
    staged = git(folder, "ls-files", "-z", "--stage") or ""
    entries = (entry.split("\t", 1) for entry in staged.split("\0") if entry)
    ids = {name: facts.split()[1] for facts, name in entries}
    if ids:
        listing = git(folder, "ls-files", "-z", "--modified", "--others", "--exclude-standard") or ""
        changed = listing.split("\0")
    else:
        changed = list(_walk(folder, (".", "node_modules", "__pycache__")))
    counted = (
        name for name in changed if name in ids or name.endswith(_SOURCE_SUFFIXES) or "prompt" in name.lower()
    )
    return ids | {name: _hashed(folder / name) for name in counted}


def _walk(root: Path, skipped: tuple[str, ...]) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        if "pyvenv.cfg" in files:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(skipped)]
        yield from (os.path.relpath(os.path.join(folder, name), root) for name in files)
