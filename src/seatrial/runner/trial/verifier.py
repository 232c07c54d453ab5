"""Run a case's `verify` in a sandbox of its own, on a fresh workspace that has the agent's changes."""

import asyncio
import re
import stat
from collections.abc import Iterator
from contextlib import AsyncExitStack
from os.path import basename, dirname, normpath

from msgspec.structs import replace

from seatrial.core.errors import InputError, PlatformError
from seatrial.core.matching.shell import SHELLS
from seatrial.core.ports import AgentResult
from seatrial.core.text import some_of
from seatrial.core.workspace import Verification, Verify, is_incidental, matches
from seatrial.runner.trial.commands import CommandSandbox
from seatrial.runner.trial.private import PrivateRoot
from seatrial.runner.trial.verifier_evidence import (
    SIGNS_OF_A_TEST,
    Objection,
    objection_to,
    simple_commands,
    variables_for,
)
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.endings import describe_exit
from seatrial.sandbox.workspace.area import Area, Base, Changes

_TESTS = (
    "test tests __tests__ __mocks__ __snapshots__ testdata *testcases test_* *_test.* *_tests.* *.test.* "
    "*.spec.* *_spec.rb test.py tests.py test.js test.mjs"
)
_SETTINGS = (
    "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py setup.cfg pyproject.toml "
    "package.json .npmrc jest.config.* vitest.config.* .mocharc.* .rspec Makefile makefile GNUmakefile"
)
_LOADED_BY_A_RUNNER = "sitecustomize* usercustomize* *.pth *.pyc *.dist-info *.egg-info node_modules"
_RUNNERS = "pytest _pytest pluggy unittest"
UNDONE = (
    *(f"**/{name}" for name in f"{_TESTS} {_SETTINGS} {_LOADED_BY_A_RUNNER}".split()),
    *(f"{top}{name}{end}" for name in _RUNNERS.split() for top in ("", "src/") for end in ("", ".py")),
    ".git/config",
    ".git/hooks",
)
"""What decides whether tests pass, other than the code under test."""

_NAMES_A_VERIFIER = re.compile(
    r"(?<!la)(?<!con)(?<!\bat)(?<!fas)(?<!shor)test|check(?!out|sum|point|box)|verify|(?<!up)(?<!down)grade"
)
_NOT_INSTALLED = r"\A\S+: No module named {}\s*\Z"
_NOT_FOUND = r"(?m)^[\w./-]+: (?:line )?(?:\d+: )?[\w.-]+: (?:command )?not found\s*\Z"
_SHELL_FOUND_NO_COMMAND = 127


class Verifier:
    def __init__(self, like: SandboxConfig, root: PrivateRoot, stack: AsyncExitStack) -> None:
        self._like, self._root, self._stack = replace(like, settles=False, watched=()), root, stack
        self._sandboxes: dict[tuple[object, ...], CommandSandbox] = {}

    async def run(
        self, verify: Verify, seconds: float, worked_in: Area, changes: Changes, tests: Base | None
    ) -> Verification:
        """Call it once the agent's processes have all ended."""
        assert worked_in.base
        undone = _to_undo(verify, worked_in.base, changes, tests)
        sandbox = self._sandbox_for(verify)
        try:
            slot = await sandbox.take_slot()
        except (InputError, PlatformError) as error:
            return Verification("errored", f"the verifier could not start: {error}")
        await asyncio.to_thread(_fill, slot.area, worked_in, changes, undone, tests)
        result = await slot.run(verify.command, seconds)
        # Knowing what to restore spares the next trial a whole copy.
        left = await asyncio.to_thread(slot.area.changes, self._like.limits.scratch_mb)
        objection = None
        if result.exit_code == 0:
            objection = await asyncio.to_thread(
                objection_to, verify, result.log, slot.area.folder, left, tests
            )
        sandbox.idle.append(slot)
        return _verification(result, objection, _files_among(undone))

    def _sandbox_for(self, verify: Verify) -> CommandSandbox:
        # An installed copy of the code under test must not be tested in its place.
        env = ({} if self._like.agent.image else {"PYTHONPATH": ".:src"}) | verify.env | variables_for(verify)
        key = (verify.command[0], *sorted(env.items()))
        if key not in self._sandboxes:
            self._sandboxes[key] = CommandSandbox(self._like, verify.command[0], env, self._root, self._stack)
        return self._sandboxes[key]


def _to_undo(verify: Verify, base: Base, changes: Changes, tests: Base | None) -> set[str]:
    """Choose the agent's changes that the verifier does not get."""
    words = {normpath(word) for each in verify.command for word in each.split()} & base.entries.keys()
    programs = {normpath(_program(each)) for each in simple_commands(verify.command)} & base.entries.keys()
    scripts = {
        word
        for word in words | programs
        if not stat.S_ISDIR(base.entries[word].st_mode)
        and (word in programs or _NAMES_A_VERIFIER.search(basename(word)))
    }
    supplied = tests.entries if tests else {}

    def is_undone(name: str) -> bool:
        if name in supplied:
            return not stat.S_ISDIR(supplied[name].st_mode) or not _is_folder(changes, name)
        if is_incidental(name):
            return not name.startswith(".git/")
        if any(matches(glob, name) for glob in verify.keep):
            return False
        return name in scripts or any(matches(glob, name) for glob in UNDONE)

    undone = set(filter(is_undone, (*changes.written, *changes.removed)))
    # A file can come back only if its folders do.
    restored = [name for name in undone if name in base.entries]
    changed = changes.written.keys() | changes.removed
    return undone | {folder for name in restored for folder in _folders_above(name) if folder in changed}


def _program(words: list[str]) -> str:
    """Return the first word, or the script that a shell is given."""
    scripts = [word for word in words[1:] if not word.startswith("-")] if basename(words[0]) in SHELLS else []
    return (scripts or words)[0]


def _is_folder(changes: Changes, name: str) -> bool:
    return name in changes.written and stat.S_ISDIR(changes.written[name].st_mode)


def _folders_above(name: str) -> Iterator[str]:
    while name := dirname(name):
        yield name


def _files_among(names: set[str]) -> tuple[str, ...]:
    files = sorted(name for name in names - set(map(dirname, names)) if not is_incidental(name))
    return tuple(name.encode(errors="replace").decode() for name in files[:100])


def _fill(area: Area, worked_in: Area, changes: Changes, undone: set[str], tests: Base | None) -> None:
    assert worked_in.base
    area.reset(worked_in.base)
    done = (changes.written.keys() | changes.removed) - undone
    for name in changes.removed - undone:
        if dirname(name) not in done:
            area.remove(name)
    for name in changes.written:
        if name not in undone:
            area.folder.copy(name, worked_in.folder, name)
    for name in tests.entries if tests else ():
        assert tests
        area.folder.copy(name, tests.folder, name)


def _verification(result: AgentResult, objection: Objection | None, undone: tuple[str, ...]) -> Verification:
    found = Verification("failed", "", result.exit_code, result.log, result.latency_ms, undone)
    last_line = result.log.rstrip().rpartition("\n")[2].strip(" =")
    if result.ending == "platform":
        return replace(found, status="errored", reason=f"the verifier could not start: {result.detail}")
    if _could_not_start(result):
        return replace(found, status="errored", reason=f"the verifier could not start: {last_line}")
    if result.exit_code is None:
        reason = f"the verifier was stopped. {result.detail.replace('The agent', 'It')}"
    elif result.exit_code:
        reason = f"the verifier {describe_exit(result.exit_code)}{last_line and ': '}{last_line}"
    elif objection:
        found, reason = replace(found, status=objection.status), objection.reason
    else:
        return replace(found, status="passed")
    if undone:
        reason = f"{reason.rstrip('.')}. The agent's changes to {some_of(undone, 3)} were undone first"
        reason += ". If they are the task, list them under `keep`"
    return replace(found, reason=reason)


def _could_not_start(result: AgentResult) -> bool:
    """Whether a shell or Python started, but the program that it was to run is not installed."""
    if result.exit_code == _SHELL_FOUND_NO_COMMAND:
        return bool(re.search(_NOT_FOUND, result.log[-300:]))
    runners = "|".join(SIGNS_OF_A_TEST)
    return bool(result.exit_code and re.match(_NOT_INSTALLED.format(f"(?:{runners})"), result.log))
