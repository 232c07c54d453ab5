"""One trial's container of a task: run commands in it, and run the tests in a copy of it."""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from time import monotonic
from typing import Literal

from seatrial.core.agent import Limits
from seatrial.core.errors import PlatformError
from seatrial.core.harbor import least_rewards
from seatrial.core.workspace import Verification
from seatrial.files.harbor_task import Healthcheck
from seatrial.sandbox.containers import image
from seatrial.sandbox.containers.engine import Ran
from seatrial.sandbox.containers.session import EngineSession
from seatrial.sandbox.containers.tasks import rewards
from seatrial.sandbox.containers.tasks.prepared import PreparedTask
from seatrial.sandbox.containers.tasks.programs import replaced_program

# Enough for root to install packages and start servers.
_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE", "SETGID", "SETUID")
_STAY = "while read -r _; do :; done"
# An argument could hold no more than 128 KB.
_RUN_INPUT = 'IFS= read -rd "" __command; eval "$__command" </dev/null'
# As process 1, the script cannot be killed by what it starts, and nothing outlives it.
_RUN_TESTS = f"""
for path in /tests /logs {rewards.FOLDER}; do
    if [ -L $path ]; then echo "$path was replaced by a link"; exit 1; fi
done
exec /tests/test.sh
"""
_SETUP_SECONDS = 600
_NO_NETWORK = re.compile(
    r"Could not resolve|Temporary failure (resolving|in name resolution)|Network is unreachable|EAI_AGAIN|dns error"
)


class TaskContainer:
    """Its methods raise `PlatformError` if the engine or the task's own set-up fails."""

    def __init__(self, session: EngineSession, prepared: PreparedTask, limits: Limits, network: bool) -> None:
        self._session, self._engine, self._prepared = session, session.engine, prepared
        self._task, self._network = prepared.task, network
        self._name = f"seatrial-{os.urandom(8).hex()}"
        self._index = 0
        environment = self._task.environment
        memory = environment.megabytes or limits.memory_mb
        self._options = [
            *image.common_arguments(session.label, read_only=False),
            *(f"--cap-add={each}" for each in _CAPABILITIES),
            *(f"--memory={memory}m", f"--memory-swap={memory}m", f"--pids-limit={limits.processes + 1}"),
            *([f"--cpus={min(environment.cpus, os.cpu_count() or 1)}"] if environment.cpus else []),
            *_variables(environment.env),
        ]

    async def start(self) -> None:
        """Start it through the image's own entry point, which may start services."""
        network = [] if self._network else ["--network=none"]
        arguments = [*self._options, *network, self._prepared.image_id, "/bin/bash", "-c", _STAY]
        await self._engine.require("run", "--detach", "-i", f"--name={self._name}", *arguments)
        folders = ["/logs/agent", "/logs/artifacts", rewards.FOLDER]
        make = ["/bin/bash", "-c", 'mkdir -p "$0" "$@" && chmod 777 "$@"', self._prepared.workdir, *folders]
        await self._engine.require("exec", "--user=0", "--workdir=/", self._name, *make)
        context = self._task.context
        if context.is_dir() and not (context / "Dockerfile").exists():
            await self._copy(context, self._prepared.workdir)
        await self._wait_until_healthy(self._task.environment.healthcheck)

    async def begin_step(self, index: int) -> None:
        self._index, step = index, self._task.steps[index]
        if step.name and (files := step.folder / "workdir").is_dir():
            await self._copy(files, self._prepared.workdir)
            if (files / "setup.sh").is_file():
                ran = await self.run('bash "$PWD/setup.sh"', _SETUP_SECONDS)
                if ran.code != 0:
                    raise PlatformError(f"The setup.sh of step {step.name} failed: {ran.output[-500:]}")
        await self._wait_until_healthy(step.healthcheck)

    async def run(self, command: str, seconds: float | None, env: Mapping[str, str] = {}) -> Ran:
        """Run a command as the agent's user. Past `seconds` it is left running, and has no exit code."""
        options = [*self._as_user(self._task.steps[self._index].agent_user), *_variables(env)]
        arguments = ["exec", "-i", *options, self._name, "/bin/bash", "-c", _RUN_INPUT]
        return await self._engine.follow(*arguments, stdin=command.encode(errors="replace"), seconds=seconds)

    async def solve(self) -> Ran:
        if not (solution := self._prepared.steps[self._index].solution):
            raise PlatformError("The task has no solution/solve.sh.")
        await self._copy(solution, "/solution")
        return await self.run("/solution/solve.sh", None, self._task.solution_env)

    async def verify(self) -> Verification:
        """Run the step's tests on a copy of the files, where no process of the agent's can reach them."""
        engine, started = self._engine, monotonic()
        copy, folder = f"{self._name}-{self._index}", Path(tempfile.mkdtemp(dir=self._session.folder))
        state = await engine.require("inspect", "--format={{.State.Running}}", self._name)
        running = state == "true"
        try:
            if running:
                await engine.require("pause", self._name)
            diff = await engine.require("diff", self._name, seconds=_SETUP_SECONDS)
            await engine.require("commit", self._name, f"localhost/{copy}", seconds=_SETUP_SECONDS)
            if running:
                await engine.require("unpause", self._name)
            if tampering := replaced_program(self._prepared.steps[self._index].programs, diff):
                return Verification("failed", tampering)
            ran = await self._run_tests(copy, folder, running)
            status, reason, found = self._outcome(ran, folder)
            took = (monotonic() - started) * 1000
            return Verification(status, reason, ran.code, ran.output, took, rewards=found)
        finally:
            await engine.run("rmi", "--force", "--no-prune", f"localhost/{copy}")
            shutil.rmtree(folder, ignore_errors=True)

    async def remove(self) -> None:
        await self._engine.run("rm", "--force", "--volumes", self._name)

    async def _run_tests(self, copy: str, folder: Path, running: bool) -> Ran:
        step = self._task.steps[self._index]
        folder.chmod(0o777)  # Only this user can enter the folder above it.
        # The tests may call a server that the agent started.
        network = (
            [f"--network=container:{self._name}"] if running else ["--network=none"] * (not self._network)
        )
        arguments = [
            *(f"--name={copy}", *self._options, *network, f"--volumes-from={self._name}"),
            f"--volume={self._prepared.steps[self._index].tests}:/tests:ro,z",
            f"--volume={folder}:{rewards.FOLDER}:z",
            *(*self._as_user(step.verifier_user), *_variables(step.verifier_env)),
            *("--entrypoint=/bin/bash", f"localhost/{copy}", "-c", _RUN_TESTS),
        ]
        try:
            return await self._engine.follow("run", *arguments, seconds=step.verifier_seconds)
        finally:
            await self._engine.run("rm", "--force", copy)

    def _outcome(
        self, ran: Ran, folder: Path
    ) -> tuple[Literal["passed", "failed", "errored"], str, dict[str, float]]:
        """The status is for a reward of 1. The case's `reward` may ask for less."""
        if ran.code is None:
            seconds = self._task.steps[self._index].verifier_seconds
            return "errored", f"the tests did not end within {seconds:g} s, so there is no reward", {}
        try:
            found = rewards.read_rewards(folder, self._prepared.steps[self._index].tests)
        except ValueError as error:
            last_words = ran.output.strip().rpartition("\n")[2][:300]
            return "errored", f"{error}. They exited with code {ran.code}. {last_words}".strip(), {}
        if all(found[name] >= least for name, least in least_rewards(1, found).items()):
            if ran.code:  # The script may have stopped early, and left what the program under test wrote.
                return "errored", f"the reward is full, but the tests exited with code {ran.code}", {}
            return "passed", "", found
        if not self._network and self._task.networks != {"no-network"} and _NO_NETWORK.search(ran.output):
            return "errored", "the tests need a network. Write `network: true` under `harbor`", {}
        return "failed", "", found

    def _as_user(self, user: str) -> list[str]:
        return [f"--workdir={self._prepared.workdir}", *([f"--user={user}"] if user else [])]

    async def _copy(self, folder: Path, target: str) -> None:
        await self._engine.require(
            "cp", f"{folder.resolve()}/.", f"{self._name}:{target}", seconds=_SETUP_SECONDS
        )

    async def _wait_until_healthy(self, check: Healthcheck | None) -> None:
        started, failures = monotonic(), 0
        while check and (await self.run(check.command, check.timeout_sec)).code != 0:
            starting = monotonic() - started < check.start_period_sec
            failures += not starting
            if failures >= check.retries:
                raise PlatformError(f"The task's health check failed: {check.command}")
            await asyncio.sleep(check.start_interval_sec if starting else check.interval_sec)


def _variables(env: Mapping[str, str]) -> list[str]:
    return [f"--env={name}={value}" for name, value in env.items()]
