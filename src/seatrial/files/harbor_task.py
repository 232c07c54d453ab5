"""Read the folder of a task in Harbor's format, and tell which of its features Seatrial lacks."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import asdict, replace

from seatrial.core.base import Count, Json, NonNegative, Positive, PositiveCount, Record, digest
from seatrial.files.survey import survey
from seatrial.files.text import input_error, read_text

CONFIG = "task.toml"
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))*(?:[ \t]*\n)*", re.I)
_HOST_VARIABLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)([GMK])\s*", re.I)
_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}
_VERIFIER_SECONDS = 600

NetworkMode = Literal["public", "no-network", "allowlist"]


class Healthcheck(Record, frozen=True):
    command: str
    interval_sec: NonNegative = 5
    timeout_sec: Positive = 30
    start_period_sec: NonNegative = 0
    start_interval_sec: NonNegative = 5
    retries: PositiveCount = 3


class _Agent(Record, frozen=True):
    timeout_sec: Positive | None = None
    user: str | int | None = None
    network_mode: NetworkMode | None = None


class _Verifier(_Agent, frozen=True):
    env: dict[str, str] = {}
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Json = None
    collect: Json = None


class _Solution(Record, frozen=True):
    env: dict[str, str] = {}


class Environment(Record, frozen=True):
    docker_image: str | None = None
    build_timeout_sec: Positive = 600
    workdir: str | None = None
    env: dict[str, str] = {}
    cpus: Positive | None = None
    memory_mb: PositiveCount | None = None
    memory: str | None = None
    """The older form of `memory_mb`, such as `2G`."""
    network_mode: NetworkMode | None = None
    allow_internet: bool | None = None
    healthcheck: Healthcheck | None = None
    skills_dir: str | None = None
    os: str = "linux"
    gpus: Count | None = None
    tpu: Json = None
    mcp_servers: Json = None

    def __post_init__(self) -> None:
        if self.memory and not _SIZE.fullmatch(self.memory):
            raise ValueError(f"write the memory {self.memory!r} as in 2G or 512M")

    @property
    def megabytes(self) -> int | None:
        size = _SIZE.fullmatch(self.memory or "")
        return self.memory_mb or (int(float(size[1]) * _MEGABYTES[size[2].upper()]) if size else None)


class _Step(Record, frozen=True):
    name: str
    agent: _Agent = _Agent()
    verifier: _Verifier = _Verifier()
    min_reward: float | dict[str, float] | None = None
    healthcheck: Healthcheck | None = None


class _Config(Record, frozen=True):
    version: Json = None
    schema_version: Json = None
    source: Json = None
    task: Json = None
    metadata: dict[str, Json] = {}
    agent: _Agent = _Agent()
    verifier: _Verifier = _Verifier()
    environment: Environment = Environment()
    solution: _Solution = _Solution()
    steps: tuple[_Step, ...] = ()
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"


class Step(Record, frozen=True, kw_only=True):
    """One instruction with its tests. Most tasks have one, whose name is empty."""

    name: str
    instruction: str
    folder: Path
    tests: tuple[Path, ...]
    """Folders, each of which is laid over those before it."""
    solution: Path
    agent_seconds: float | None
    agent_user: str
    verifier_seconds: float
    verifier_user: str
    verifier_env: dict[str, str]
    min_reward: float | dict[str, float] | None
    healthcheck: Healthcheck | None


class TaskFolder(Record, frozen=True, kw_only=True):
    path: Path
    environment: Environment
    steps: tuple[Step, ...]
    solution_env: dict[str, str]
    last_step_decides: bool
    networks: frozenset[NetworkMode]
    """What the agent and the tests are allowed, over all steps."""
    metadata: dict[str, Json]
    unsupported: tuple[str, ...]
    """What it needs and cannot be given. Such a task is never run."""
    ignored: tuple[str, ...]
    """The keys of task.toml that are not used."""

    @property
    def context(self) -> Path:
        return self.path / "environment"


def task_digest(folder: Path) -> str:
    """Check a task, and digest all its files."""
    read_task(folder)
    files = survey(folder.resolve(), temporary=True).files
    return digest(sorted((ascii(name), file.content) for name, file in files.items()))


def read_task(folder: Path) -> TaskFolder:
    """Raises `InputError` unless the folder holds a whole task."""
    path = folder / CONFIG
    try:
        written = tomllib.loads(read_text(path))
        config = msgspec.convert(written, _Config, strict=False)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise input_error(path, None, f"This is not a Harbor task: {error}.") from None
    for name in (step.name for step in config.steps):
        if name in ("", ".", "..") or re.search(r"[/\\\0]", name):
            raise input_error(path, None, f"The step {name!r} must be named after its folder in steps/.")
    environment, unsupported = config.environment, tuple(dict.fromkeys(_unsupported(config, folder)))
    if not (unsupported or environment.docker_image or (folder / "environment/Dockerfile").is_file()):
        raise input_error(path, None, "Give the task an environment/Dockerfile, or a `docker_image`.")
    network = environment.network_mode or ("no-network" if environment.allow_internet is False else "public")
    steps = config.steps or (_Step(""),)
    phases = [
        pair for step in steps for pair in ((step.agent, config.agent), (step.verifier, config.verifier))
    ]
    return TaskFolder(
        path=folder,
        environment=replace(environment, env=_with_defaults(environment.env)),
        steps=tuple(_read_step(step, config, folder, runs=not unsupported) for step in steps),
        solution_env=_with_defaults(config.solution.env),
        last_step_decides=config.multi_step_reward_strategy == "final",
        networks=frozenset(own.network_mode or shared.network_mode or network for own, shared in phases),
        metadata=config.metadata,
        unsupported=unsupported,
        ignored=tuple(dict.fromkeys(_ignored(written, config, ""))),
    )


def _read_step(step: _Step, config: _Config, top: Path, *, runs: bool) -> Step:
    folder = top / "steps" / step.name if step.name else top
    tests = tuple(each for each in dict.fromkeys((top / "tests", folder / "tests")) if each.is_dir())
    if runs and not any((each / "test.sh").is_file() for each in tests):
        raise input_error(folder, None, "The task has no tests/test.sh, so nothing would grade it.")
    instruction = _CANARY.sub("", read_text(folder / "instruction.md").replace("\r\n", "\n"))
    if not instruction.strip():
        raise input_error(folder / "instruction.md", None, "The instruction is empty. Say what to do.")
    return Step(
        name=step.name,
        instruction=instruction,
        folder=folder,
        tests=tests,
        solution=(folder if (folder / "solution").is_dir() else top) / "solution",
        agent_seconds=step.agent.timeout_sec or config.agent.timeout_sec,
        agent_user=_user(step.agent, config.agent),
        verifier_seconds=step.verifier.timeout_sec or config.verifier.timeout_sec or _VERIFIER_SECONDS,
        verifier_user=_user(step.verifier, config.verifier),
        verifier_env=_with_defaults(config.verifier.env | step.verifier.env),
        min_reward=step.min_reward,
        healthcheck=step.healthcheck,
    )


def _user(*phases: _Agent) -> str:
    return next((str(each.user) for each in phases if each.user is not None), "")


def _with_defaults(env: Mapping[str, str]) -> dict[str, str]:
    """A task is someone else's file, so `${NAME:-default}` never reads this machine's variable."""
    found = {name: _HOST_VARIABLE.fullmatch(value) for name, value in env.items()}
    return {name: match[2] or "" if match else env[name] for name, match in found.items()}


def _unsupported(config: _Config, folder: Path) -> Iterator[str]:
    environment, verifiers = config.environment, [config.verifier, *(step.verifier for step in config.steps)]
    if any((folder / "environment").glob("*compose.y*ml")):
        yield "the services of a compose file"
    if environment.mcp_servers:
        yield "MCP servers of its own"
    if environment.gpus or environment.tpu:
        yield "a GPU or TPU"
    if environment.os.lower() != "linux":
        yield f"a container of {environment.os}"
    if any(each.environment is not None or each.environment_mode == "separate" for each in verifiers):
        yield "a separate environment for its tests"
    if any(each.collect for each in verifiers):
        yield "`collect` commands"
    for env in (environment.env, config.solution.env, *(each.env for each in verifiers)):
        for value in env.values():
            if (match := _HOST_VARIABLE.fullmatch(value)) and match[2] is None:
                yield f"this machine's variable {match[1]}"


def _ignored(written: Json, read: object, prefix: str) -> Iterator[str]:
    if isinstance(read, tuple):
        for pair in zip(written, read, strict=True):
            yield from _ignored(*pair, prefix)
    elif isinstance(read, Record):
        fields = asdict(read)
        for key, value in written.items():
            if key in fields:
                yield from _ignored(value, fields[key], f"{prefix}{key}.")
            elif value not in ("", [], {}):
                yield prefix + key
