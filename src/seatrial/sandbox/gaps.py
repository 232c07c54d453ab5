"""Say what a sandbox cannot observe of an agent, so that no check passes on it."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from seatrial.core.agent import SCRIPT_SUFFIXES
from seatrial.core.matching.names import names_tool
from seatrial.core.suite import Suite
from seatrial.core.trace import Gap
from seatrial.sandbox.config import SandboxConfig

_SOURCE = frozenset(".js .mjs .cjs .ts .mts .cts .jsx .tsx .py .rb .php .sh .go .lua .pl".split())  # noqa: SIM905
_DEFINITION = re.compile(
    r"\b(?:function\*?|def|func|sub)\s+(\w+)"
    r"|\b(\w+)\s*[=:]\s*(?:async\s*)?(?:function\b|(?:\([^()]*\)|\w+)\s*=>)"
    r"|^[ \t]*(?:async[ \t]+)?(\w+)[ \t]*\([^()\n]*\)[ \t]*\{",
    re.MULTILINE,
)
_IMPORT = re.compile(r"^.*\b(?:import|require\w*|from|source)\b.*$", re.MULTILINE)
_USES_MOCKS = re.compile(r"\btools\.a?call\b|SEATRIAL_(?:GATEWAY|MCP)")
_MOST_FILES = 2000
_MOST_BYTES = 1 << 20


def unwatched_processes(where: str) -> tuple[Gap, ...]:
    return (
        Gap("processes", f"The programs that an agent starts are not seen {where}."),
        Gap("refusals", f"Refused connections and writes are not seen {where}."),
    )


def unwatched_functions(config: SandboxConfig) -> tuple[Gap, ...]:
    """Find the functions that a check names in the source of an agent into which no hook can be put."""
    names = [name for name in config.watched if name != "*"]
    sources = dict(_sources(config)) if names else {}
    code = "\n".join(sources.values())
    uses_mocks = _USES_MOCKS.search(code)
    replaced = {re.split("[:.]", reference)[-1] for reference in config.replaced.values()}
    gaps = {}
    for file, source in sources.items():
        for function in {"".join(groups) for groups in _DEFINITION.findall(source)} - replaced:
            if not any(names_tool(function, name) for name in names):
                continue
            is_wrapper = uses_mocks and any(names_tool(function, name) for name in config.mocked)
            if not is_wrapper and len(re.findall(rf"\b{function}\b", code)) > 1:
                reason = (
                    f"{function} is a function in {os.path.relpath(file, config.folder)}, and its calls cannot "
                    f"be seen there. {_fix(function, os.path.relpath(file, config.folder), config)}"
                    + (f", or use `agent: {file.name}:FUNCTION`" if file.suffix == ".py" else "")
                )
                gaps[function] = Gap("functions", reason, (function,))
    return tuple(gaps[function] for function in sorted(gaps))


def unwatched_then(watched: Collection[str], names: Iterable[str], suite: Suite) -> list[Gap]:
    """Find those of `names` that could be the agent's own functions, and that a past run did not watch."""
    exact = [each for each in watched if each != "*"]
    new = [
        name for name in names if name not in watched and not any(names_tool(name, each) for each in exact)
    ]
    mocked = {name: tool for name, tool in suite.tools.items() if name in new}
    defined = set(_functions_in(Path(suite.source.folder))) if mocked else set()
    return [
        Gap(
            "functions",
            f"no check named {name} in this run, so a function of that name was not watched. Run the suite again",
            (name,),
        )
        for name in new
        if name not in mocked or (mocked[name].is_offered and any(names_tool(each, name) for each in defined))
    ]


def _functions_in(project: Path) -> Iterator[str]:
    for file in _source_files(project):
        with suppress(OSError), file.open(encoding="utf-8", errors="replace") as stream:
            source = stream.read(_MOST_BYTES)
            if not _USES_MOCKS.search(source):
                yield from map("".join, _DEFINITION.findall(source))


def _fix(function: str, file: str, config: SandboxConfig) -> str:
    if file.endswith((".py", *SCRIPT_SUFFIXES)) and config.kind in (None, "namespace", "landlock", "process"):
        return f'Replace it, as with `tools: {{{function}: {{replaces: "{file}:{function}"}}}}`'
    return f'Have it call a mock, as with `tools: {{{function}: {{route: "POST $SERVICE_URL/{function}"}}}}`'


def _sources(config: SandboxConfig) -> Iterator[tuple[Path, str]]:
    """Yield the scripts that start the agent, and the files near them that their imports mention."""
    words = [*" ".join(config.agent.program).split(), (config.agent.python or "").rpartition(":")[0]]
    project = config.project.resolve()
    named = (Path(os.path.realpath(config.folder / word)) for word in words)
    waiting = [path for path in named if path.is_relative_to(project) and os.path.isfile(path)]
    if config.agent.serve and not any(path.suffix in _SOURCE for path in waiting):
        waiting += _source_files(project)  # A command such as `npm start` names no script.
    others = set(_source_files(project)) - set(waiting) if waiting else set()
    for file in waiting:
        try:
            with file.open(encoding="utf-8", errors="replace") as stream:
                source = stream.read(_MOST_BYTES)
        except OSError:
            continue
        if file.suffix not in _SOURCE and not source.startswith("#!"):
            continue
        yield file, source
        mentioned = set(re.findall(r"[\w-]+", "\n".join(_IMPORT.findall(source))))
        imported = {
            path
            for path in others
            if (path.parent.name if path.stem in ("index", "__init__") else path.stem) in mentioned
        }
        others -= imported
        waiting += sorted(imported)


def _source_files(project: Path) -> Iterator[Path]:
    for count, (folder, inner, files) in enumerate(os.walk(project)):
        if count > _MOST_FILES:
            return
        inner[:] = [
            name for name in inner if name[0] != "." and name not in ("node_modules", "site-packages")
        ]
        paths = (Path(folder, name) for name in files)
        yield from (path for path in paths if path.suffix in _SOURCE and not path.is_symlink())
