"""Split environment variables between the agent, which gets placeholders for secrets, and the gateway."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Record
from seatrial.core.errors import InputError, Problem
from seatrial.core.suite import Suite
from seatrial.files.credentials import AUTH_TOKEN, SECRET_NAME, keys_in_files, secrets_among, secrets_in
from seatrial.files.survey import Survey
from seatrial.providers.secrets import StoreScrubber
from seatrial.sandbox.config import SandboxConfig

_SECRET_VALUE = re.compile(
    r"(?=[\w+]*[A-Za-z])(?=[\w+]*\d)[A-Za-z0-9+]{20}"  # a long unbroken run of letters and digits
    r"|-----BEGIN|(?i:password|pwd|secret|token|key|sig|authorization|cookie)\"?\s*[=:]"
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
_SWITCH = re.compile(r"|true|false|yes|no|on|off|none|\d{1,3}", re.IGNORECASE)
_REFERENCE = re.compile(r"\$(?P<escape>\$)?(?:\{(?P<braced>\w+)\}|(?P<bare>[A-Za-z_]\w*))", re.ASCII)
_OF_THE_SANDBOX = ("HOME", "TMPDIR", "PWD", "PATH")
_SLOT_FIELD = re.compile(r"\{(?:url|proxy|scratch|host|port|secret)\}")
PLACEHOLDER = "seatrial-placeholder"


class Environment(Record, frozen=True):
    agent_env: dict[str, str]
    """For the agent, with placeholders for secrets."""
    host_env: dict[str, str]
    """For the gateway: the user's own variables, over those of `env_file`."""
    secrets: frozenset[str]
    """Values to scrub from anything that is stored."""
    offered: dict[str, str] = {}
    """The user's own variables, which a value under `env` may name. Empty for a submitted suite."""


def read_environment(suite: Suite, variables: Mapping[str, str]) -> Environment:
    """Merge `env_file`, `env` and `variables`. For the user's own suite only: it can set a base URL."""
    from_file = _read_env_file(suite)
    offered = from_file | dict(variables)
    expanded = {name: _expanded(value, offered.get) for name, value in suite.env.items()}
    written = from_file | {name: value for name, value in expanded.items() if not _REFERENCE.fullmatch(value)}
    agent_env = {name: _without_secret(name, value) for name, value in from_file.items()} | suite.env
    secrets = frozenset(value for name, value in from_file.items() if agent_env[name] != value)
    return Environment(agent_env, written | dict(variables), secrets - set(suite.env.values()), offered)


def expand_variables(
    suite: Suite, environment: Environment, config: SandboxConfig
) -> tuple[Environment, SandboxConfig]:
    """Fill in each `$NAME` under `env` with the value that the agent has, or would have, for that name.

    A value that depends on the slot becomes one of the config's `gateway_variables`.
    """
    pending = {
        name: value for name, value in suite.env.items() if "$" in value and config.env.get(name) == value
    }
    if not pending:
        return environment, config
    own = storable(
        {name: value for name, value in environment.offered.items() if name not in _OF_THE_SANDBOX}
    )
    of_sandbox = {"HOME": "{scratch}", "TMPDIR": "{scratch}"}
    if not config.agent.image:
        of_sandbox |= {"PWD": str(config.folder), "PATH": config.interpreter.search_path}
    known = {name: value for name, value in config.env.items() if name not in pending}
    of_gateway = {
        name: text if "{" in text else "{url}" + text for name, text in config.gateway_variables.items()
    }
    values = own | of_sandbox | known | of_gateway
    env, templates, described = dict(config.env), dict(config.gateway_variables), dict(environment.agent_env)
    for name, written in pending.items():
        if name in of_gateway:
            continue
        env[name] = values[name] = value = _expanded(written, values.get)
        if _SLOT_FIELD.search(value):
            templates[name] = value
        # For the agent's identity, which must follow the user's variables and not this run's addresses.
        described[name] = _expanded(written, lambda each: None if each in of_gateway else own.get(each))
    return replace(environment, agent_env=described), replace(config, env=env, gateway_variables=templates)


def _expanded(text: str, value_of: Callable[[str], str | None]) -> str:
    """Replace `$NAME` and `${NAME}`. An unknown name stays as written, and `$$NAME` gives `$NAME`."""

    def fill(found: re.Match[str]) -> str:
        if (value := value_of(found["braced"] or found["bare"])) is None:
            return found[0]
        return found[0][1:] if found["escape"] else value

    return _REFERENCE.sub(fill, text)


def add_suspects(
    scrubber: StoreScrubber, suite: Suite, environment: Environment, surveys: Sequence[Survey]
) -> None:
    """Tell the scrubber of every secret that the agent, a mock tool or a scorer could come by."""
    variables = (*secrets_among(environment.host_env), *secrets_among(suite.env))
    in_code = keys_in_files(path for each in surveys for path in each.with_keys())
    scrubber.suspect(
        (*variables, *in_code, *secrets_in(path for each in surveys for path in each.of_kind("credential"))),
        lambda: msgspec.json.encode([suite.cases, suite.tools, suite.world, suite.expect]),
    )


def env_file_path(suite: Suite) -> Path | None:
    return Path(suite.source.folder, suite.env_file) if suite.env_file else None


def storable(variables: dict[str, str]) -> dict[str, str]:
    """Redact variables for storing, since a suite's `env` can hold a secret too."""
    return {name: _without_secret(name, value) for name, value in variables.items()}


def _read_env_file(suite: Suite) -> dict[str, str]:
    path = env_file_path(suite)
    if path is None:
        return {}
    from dotenv import dotenv_values

    try:
        with path.open(encoding="utf-8-sig") as stream:
            return {name: value for name, value in dotenv_values(stream=stream).items() if value is not None}
    except (OSError, UnicodeDecodeError) as error:
        message = (
            f"env_file {suite.env_file!r} cannot be read ({error}). Save it as UTF-8, or remove the key."
        )
        raise InputError(Problem(message, suite.source.path)) from None


def _without_secret(name: str, value: str) -> str:
    if _SWITCH.fullmatch(value):
        return value
    # A URL keeps its shape where it can, so that settings classes which parse it still load.
    scheme, is_url, _ = value.partition("://")
    harmless = _URL_LOGIN.sub("user:placeholder", value)
    if not SECRET_NAME.search(name):
        if not (_SECRET_VALUE.search(harmless) or AUTH_TOKEN.search(harmless)):
            return harmless
        if headers := _without_secret_headers(value):
            return headers
    if is_url and re.fullmatch(r"[a-z][a-z0-9+]*", scheme):
        return f"{scheme}://user:placeholder@{PLACEHOLDER}.invalid/placeholder"
    return PLACEHOLDER


def _without_secret_headers(value: str) -> str | None:
    """Keep the shape of a JSON object of texts, which the agent will parse. None for any other value."""
    try:
        fields = msgspec.json.decode(value, type=dict[str, str])
    except msgspec.DecodeError:
        return None
    cleaned = storable(fields)
    return None if cleaned == fields else msgspec.json.encode(cleaned).decode()
