"""Decide which files an agent sees, and which are hidden from it."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from seatrial.core.agent import Agent
from seatrial.core.base import Record
from seatrial.core.errors import InputError
from seatrial.core.harbor import task_folders
from seatrial.core.suite import Suite
from seatrial.files.functions import is_object
from seatrial.files.interpreter import Interpreter, project_interpreter
from seatrial.files.project import find_project, lies_in, shared_folders
from seatrial.files.survey import Survey, survey
from seatrial.runner.agents.base import kind_of
from seatrial.runner.project import ProjectSource
from seatrial.runner.trial.environment import env_file_path
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.guest.confining.view import has_secret_name
from seatrial.suites.policies import policies_to_hide
from seatrial.suites.private import copies_of_cases, exposed_files, private_files
from seatrial.suites.python_files import python_expectations
from seatrial.suites.workspaces import originals_to_hide

if TYPE_CHECKING:
    from seatrial.runner.git.checkout import Checkout

_OWN_CODE = Path(__file__).resolve().parents[2]
_MANY_OUTPUTS = 50


class Visibility(Record, frozen=True):
    """What was found in the folders that an agent can read."""

    surveys: list[Survey]
    private: tuple[Path, ...]
    """The store, and the files that the run's options name."""
    named: tuple[Path, ...]
    """All that is hidden because a suite or an option names it."""
    credentials: list[Path]
    """With those that the suite exposes."""
    withheld: dict[Path, str]
    """Each file that is hidden for what it holds, and what that is."""
    folder: Path

    def unusual_credentials(self) -> list[str]:
        """Name the hidden credential files, except those that nearly every project has."""
        paths = (each for each in self.credentials if each in self.withheld and each not in self.named)
        return sorted(os.path.relpath(each, self.folder) for each in paths if not has_secret_name(each.name))

    def advice(self, error: str) -> str:
        """Say how to expose a withheld file that `error` names. Empty if it names none."""
        words = set(re.findall(r"[^\s/'\"`:,()]+", error))
        last = set(re.findall(r"[^\s/'\"`:,()]++(?!/)", error))
        # A name before a slash, as in a traceback's paths, is a folder's.
        paths = (
            each
            for each in (*self.withheld, *self.named)
            if each.name in last or (each.name in words and each.is_dir())
        )
        names = {each: os.path.relpath(each, self.folder) for each in paths}
        # Of several files with one name, the error means the one whose path it gives, or else the nearest.
        path = min(names, key=lambda each: (str(each) not in error, names[each].count(os.sep)), default=None)
        if path is None or path not in self.withheld:
            return ""
        fix = f"If it needs it, add `expose: [{names[path]}]` to the suite."
        return f" ({names[path]} is hidden from the agent: {self.withheld[path]}. {fix})"


def keyboard_advice(error: str) -> str:
    """Say what to do if `error` is that of Python's `input()`. Empty if it is not."""
    if "EOFError: EOF when reading a line" not in error:
        return ""
    return " (Nobody is at the keyboard in a trial. Mock the function that calls input(), with `replaces`.)"


def find_visibility(
    suite: Suite,
    config: SandboxConfig,
    private: tuple[Path, ...],
    checkout: "Checkout | None",
    boundary: Path | None,
) -> tuple[SandboxConfig, Visibility]:
    """Also hide credentials, Seatrial's own output and copies of the cases, unless the suite exposes them."""
    exposed = exposed_files(replace(suite, agent=config.agent), config.folder)
    skipped = [*(path.resolve() for path in private), _OWN_CODE]
    roots = _roots(config, boundary)
    if checkout and checkout.linked:
        config, roots = _with_linked_files(config, roots, checkout)
    surveys = [
        survey(root, skipped, temporary=bool(boundary or (checkout and root.is_relative_to(checkout.copy))))
        for root in roots
    ]
    credentials = [path for each in surveys for path in each.of_kind("credential")]
    outputs = [path for each in surveys for path in (*_outputs(each), *each.stores)]
    outputs += (path for path in _redirected() if any(path.is_relative_to(each.root) for each in surveys))
    found = dict.fromkeys(copies_of_cases(suite, surveys), "it is a copy of a case file")
    if not boundary and (is_object(config.agent.python) or not suite.source.path):
        written = python_expectations(config.agent, config.folder, surveys)
        found |= dict.fromkeys(written, "it may hold expectations")
    found |= dict.fromkeys(outputs, "Seatrial wrote it") | dict.fromkeys(credentials, "it holds credentials")
    unread = policies_to_hide(suite.judge, config.folder, surveys, (*config.hidden, *found))
    found |= dict.fromkeys(unread, "it is the judge's policy, and the agent's code does not name it")
    withheld = {path: what for path, what in found.items() if not any(map(path.is_relative_to, exposed))}
    # An earlier commit's settings cannot expose the `env_file`. Only today's `expose` can.
    env_files = [] if (env_file := env_file_path(suite)) is None else [env_file.resolve()]
    if checkout:
        env_files = [path for path in map(checkout.copy_of, env_files) if path.is_relative_to(checkout.copy)]
    allowed = [(config.folder / name).resolve() for name in suite.expose] if checkout else exposed
    lifted = set(env_files) & set(allowed)
    hidden = tuple(path for path in (*config.hidden, *withheld) if path not in lifted)
    return (
        replace(config, hidden=hidden, exposed=tuple(exposed)),
        Visibility(surveys, tuple(skipped), config.hidden, credentials, withheld, config.folder),
    )


def _with_linked_files(
    config: SandboxConfig, roots: list[Path], checkout: "Checkout"
) -> tuple[SandboxConfig, list[Path]]:
    """Show the working copy's files to which the checkout links, and add them to the roots to survey."""
    from seatrial.runner.git.untracked import is_installed

    hidden = set(config.hidden)
    shown = [
        path
        for path in checkout.linked
        if hidden.isdisjoint((path, *path.parents)) and any(map(checkout.copy_of(path).is_relative_to, roots))
    ]
    added = (path for path in shown if not (is_installed(path) or any(map(path.is_relative_to, roots))))
    return replace(config, shown=(*config.shown, *shown)), [*roots, *added]


def _roots(config: SandboxConfig, boundary: Path | None) -> list[Path]:
    """List the user's own folders and files that the agent can read. None lies in another."""
    agent, folder = config.agent, config.folder
    module = (agent.python or "").rpartition(":")[0]
    named = [config.project, folder, *(folder / os.path.expanduser(each) for each in agent.mounts.values())]
    named += [(folder / module).parent] if module.endswith(".py") else []
    named += (folder / word for word in agent.program[1:] if os.path.isfile(folder / word))
    named += (folder / each for each in config.env.get("PYTHONPATH", "").split(os.pathsep) if each)
    if boundary:
        named = [path for path in named if lies_in(boundary, path)]
    elif not agent.lock:
        named += _editable_installs(config.interpreter)
    roots: dict[Path, None] = {}
    shared = shared_folders()
    for path in (each.resolve() for each in named if os.path.exists(each)):
        if path in shared:  # The sandbox shows only its Python code.
            packages = (each.parent for each in path.glob("*/__init__.py"))
            roots |= dict.fromkeys(
                sorted(each for each in (*path.glob("*.py"), *packages) if each not in shared)
            )
        else:
            roots[path] = None
    return [root for root in roots if roots.keys().isdisjoint(root.parents)]


def _editable_installs(interpreter: Interpreter) -> Iterator[Path]:
    """Yield what a new Python imports from besides its libraries. `sys.path` also has this process's own."""
    paths = [Path(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    for folder in map(Path, interpreter.libraries):
        for file in sorted(folder.glob("*.pth")):
            with suppress(OSError):
                lines = file.read_text(errors="replace").splitlines()
                paths += (folder / line.strip() for line in lines if re.match(r"(?!import\s)[^#\s]", line))
    installed = tuple(os.path.realpath(f"{each}/lib") for each in interpreter.prefixes)
    for path in (*paths, *map(Path, interpreter.hooked)):
        if not os.path.realpath(path).startswith(installed):
            yield path


def _outputs(found: Survey) -> list[Path]:
    """List Seatrial's own files. A folder that holds many and nothing else, such as a recording, stands for them."""
    names = [name for name, file in found.files.items() if file.kind == "output"]
    counts = Counter(name.rpartition("/")[0] + "/" for name in names if "/" in name)
    whole = tuple(
        folder
        for folder, count in counts.items()
        if count >= _MANY_OUTPUTS
        and all(file.kind == "output" for name, file in found.files.items() if name.startswith(folder))
    )
    return [found.root / name for name in (*whole, *(name for name in names if not name.startswith(whole)))]


def _redirected() -> Iterator[Path]:
    """Yield the files that this process's output goes to, where the system tells."""
    for descriptor in (1, 2):
        if os.path.isfile(path := os.path.realpath(f"/proc/self/fd/{descriptor}")):
            yield Path(path)


def visibility_config(
    suite: Suite, agent: Agent, private: tuple[Path, ...], source: ProjectSource, checkout: "Checkout | None"
) -> SandboxConfig:
    """Return a sandbox config that shows the project, and hides `private` and all expectations."""
    if suite.agent and suite.agent.lock and not agent.lock and kind_of(agent).uses_lock:
        agent = replace(agent, lock=suite.agent.lock)
    suite = replace(suite, agent=agent)
    folder = Path(suite.source.folder).resolve()
    project = (folder / suite.project).resolve() if suite.project else find_project(folder)
    named = (*(folder / name for name in suite.hide), *filter(None, [env_file_path(suite)]))
    expectations = private_files(suite, source.boundary, project, source.boundary)
    expectations += (folder / name for name in task_folders(suite.source.digests))
    hidden = tuple(path.resolve() for path in (*expectations, *private, *named, *originals_to_hide(suite)))
    config = SandboxConfig(agent=agent, folder=folder, project=project, hidden=hidden)
    if checkout and is_object(agent.python):
        raise InputError(
            "A commit does not hold an agent that is a Python object. Use `baseline_agent` instead."
        )
    has_its_python = source.boundary or agent.lock or agent.image or is_object(agent.python)
    if "python" in kind_of(agent).languages and not has_its_python:
        config = replace(config, interpreter=project_interpreter(folder))
    if kind_of(agent).needs_project_on_path and any(
        (project / name).exists() for name in ("pyproject.toml", "setup.py")
    ):
        # Else a Python program would import an installed copy of the project, and miss today's edits.
        config = replace(
            config, first_paths=tuple(path for path in (project / "src", project) if path.is_dir())
        )
    return _at_commit(config, suite, source, checkout) if checkout else config


def _at_commit(
    today: SandboxConfig, suite: Suite, source: ProjectSource, checkout: "Checkout"
) -> SandboxConfig:
    from seatrial.runner.git.checkout import require_agent_in

    require_agent_in(checkout, suite, today.agent, today.folder, today.project)
    folder, project = checkout.copy_of(today.folder), checkout.copy_of(today.project)
    folder.mkdir(parents=True, exist_ok=True)
    return replace(
        today,
        folder=folder,
        project=project,
        hidden=(
            *today.hidden,
            *map(checkout.copy_of, today.hidden),
            *private_files(suite, source.boundary, project, checkout.project.boundary),
            # An editable install, say, would show today's version.
            *(path for path in checkout.changed if _is_changed_file(path)),
        ),
        redirected=None if checkout.project.boundary else (checkout.repository, checkout.copy),
        first_paths=checkout.import_paths(today.folder, today.project),
    )


def _is_changed_file(path: Path) -> bool:
    return path.is_file() and not (path.is_symlink() or path.is_relative_to(_OWN_CODE))
