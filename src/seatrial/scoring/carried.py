"""Read the programs and HTTP requests that a call's arguments ask for. Nothing need have run them."""

import re
import shlex
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import parse_qsl, unquote

from seatrial.core.base import Json, as_text
from seatrial.core.matching.names import words_of
from seatrial.core.matching.shell import SHELLS, programs_in_script
from seatrial.core.trace import Event, ToolCall
from seatrial.providers.decoding import parse_if_json

_SHELL_WORDS = frozenset((*SHELLS, "shell", "terminal", "powershell", "ssh"))
_RUNNING_WORDS = _SHELL_WORDS | {"run", "exec", "execute", "execution", "process"}
_HTTP_WORDS = frozenset(("http", "request", "requests", "fetch", "api", "rest", "curl", "browse", "navigate"))
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_COMMAND_KEYS = frozenset(("command", "commands", "cmd", "argv", "keystrokes"))
_SHELL_KEYS = _COMMAND_KEYS | {"script", "code", "input", "args", "query"}
_BODY_OPTION = re.compile(r"-[dfF]|--(data(-\w+)?|json|form|(raw-)?field|post-data)")


def is_shell(name: str) -> bool:
    """Whether a tool is named for running commands."""
    words = words_of(name)
    return not _RUNNING_WORDS.isdisjoint(words) or words in (["command"], ["cmd"])


def is_http_client(name: str) -> bool:
    return not _HTTP_WORDS.isdisjoint(words_of(name))


def programs_in(call: ToolCall) -> Iterator[Event]:
    """Yield the programs in the call's commands."""
    keys = _COMMAND_KEYS if _SHELL_WORDS.isdisjoint(words_of(call.name)) else _SHELL_KEYS
    given = _arguments(call) if isinstance(call.args, dict) else {"input": call.args}
    for key, value in given.items():
        if keys.isdisjoint(words := words_of(key)[-1:]):
            continue
        if isinstance(value, list) and words != ["commands"]:
            value = shlex.join(map(as_text, value)) if len(value) > 1 else value
        elif isinstance(value, str) and isinstance(more := given.get("args", given.get("arguments")), list):
            value = f"{value} {shlex.join(map(as_text, more))}"
        for script in value if isinstance(value, list) else [value]:
            if isinstance(script, str):
                yield from programs_in_script(script)


def _arguments(call: ToolCall) -> dict[str, Json]:
    """Some tools wrap theirs in an object, as OpenAI's shell does in `action`."""
    wrapped = (call.args.get(key) for key in ("action", "input", "request", "params"))
    found: dict[str, Json] = call.args | next((each for each in wrapped if isinstance(each, dict)), {})
    return found


def requests_in(call: ToolCall) -> Iterator[ToolCall]:
    """Yield each HTTP request in the call's arguments or commands, as a call of a route."""
    yield from filter(None, map(request_by, programs_in(call)))
    if call.request or not isinstance(call.args, dict):
        return
    given = {"".join(words_of(key)[-1:]): value for key, value in _arguments(call).items()}
    address = next(filter(None, map(given.get, ("url", "uri", "endpoint", "path"))), None)
    method = given.get("method") or given.get("verb")
    if not method and is_http_client(call.name):
        method = next((each for each in words_of(call.name) if each.upper() in _METHODS), "GET")
    if isinstance(address, str) and as_text(method).upper() in _METHODS:
        body: Json = next(filter(None, map(given.get, ("json", "body", "data", "payload", "params"))), {})
        yield _request(as_text(method), address, body)


def request_by(program: Event) -> ToolCall | None:
    """Read the request that `curl`, `wget`, HTTPie or `gh api` is told to send."""
    is_gh = (program.target, *program.arguments[:1]) == ("gh", "api")
    if not (is_gh or program.target in ("curl", "wget", "http", "https")):
        return None
    words = [
        part
        for each in program.arguments
        for part in (re.split(r"=|(?<=^-[Xd])(?=.)", each, maxsplit=1) if each[:1] == "-" else [each])
    ]
    pairs = list(pairwise(["", *words]))
    bodies = [each for last, each in pairs if _BODY_OPTION.fullmatch(last) and (is_gh or last != "-f")]
    values = ("-H", "--header", "-o", "-O", "--output", "-e", "-x")
    places = [each for last, each in pairs if last not in values and each not in bodies]
    found = (each for each in places if re.match(r"https?://|\$|[\w.:-]*/|[\w-]+\.\w", each))
    address = max(found, key=lambda each: "://" in each, default=None)
    method = next((each for each in words if each.upper() in _METHODS), "POST" if bodies else "GET")
    return _request(method, address, "&".join(bodies)) if address else None


def _request(method: str, address: str, body: Json) -> ToolCall:
    address, _, query = address.partition("#")[0].partition("?")
    address = re.sub(r"^\$\{(\w+)\}", r"$\1", address)
    if not address.startswith(("$", "/", "http://", "https://")):
        address = ("https://" if re.match(r"[^/]*[.:]|localhost", address) else "/") + address
    if isinstance(body := parse_if_json(body) or {}, str) and re.match(r"[\w.\[\]]+=", body):
        body = dict(parse_qsl(body))
    request = f"{method.upper()} {unquote(address)}"
    return ToolCall(
        0, request, dict(parse_qsl(query)) | body if isinstance(body, dict) else body, request=request
    )
