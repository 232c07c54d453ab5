"""Compose the HTTP requests of one trial with a service, and keep its session between them.

It does no I/O, and runs inside the sandbox too, so it imports only the standard library.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from seatrial.core.service_replies import MISSING, BadReply, ServiceReply, texts_by_path, value_at

PLACEHOLDERS = ("input", "messages", "ui_messages", "attachments", "context", "now", "session")

_PLACEHOLDER = re.compile(r"\$(?:(\$)|\{([A-Za-z_][\w.]*)\}|(context(?:\.\w+)*\b|[A-Za-z_]\w*))", re.ASCII)
_URL_SYNTAX = "%/?&=:@+,;!$'()*[]"


class BadRequest(Exception):
    """The suite's request cannot be made for this case."""


class Request(NamedTuple):
    target: str
    headers: dict[str, str]
    body: bytes


def names_in(template: Any) -> Iterator[str]:
    """Yield the name of each `$name` in a text, or in the values of any data."""
    if isinstance(template, str):
        yield from (found[2] or found[3] for found in _PLACEHOLDER.finditer(template) if not found[1])
    elif isinstance(template, dict | list):
        for each in template.values() if isinstance(template, dict) else template:
            yield from names_in(each)


def is_placeholder(name: str) -> bool:
    return name in PLACEHOLDERS or bool(re.fullmatch(r"(context|input)(\.\w+)+", name))


def variables_in(headers: Mapping[str, str]) -> list[str]:
    """List the environment variables that headers name."""
    return [name for name in names_in(dict(headers)) if not is_placeholder(name)]


class ServiceSession:
    """One trial's requests. `settings` has the agent's `body`, `headers`, `answer`, `event` and `session`."""

    def __init__(
        self,
        target: str,
        settings: Mapping[str, Any],
        variables: Mapping[str, str],
        context: Mapping[str, Any],
        now: str | None,
    ) -> None:
        self._target, self._settings, self._variables = target, settings, variables
        session = None if settings["session"] else _new_uuid()
        self._values: dict[str, Any] = {"context": context, "now": now, "session": session}
        self._cookies: dict[str, str] = {}
        self.ending = "whole"
        """The `ServiceReply.ending` of the last reply."""
        self.beside: dict[str, str] = {}
        """What the last reply held beside its answer."""
        self._known: list[str] = []

    def request(
        self, text: Any, messages: Sequence[Mapping[str, Any]], attachments: Sequence[Any] = ()
    ) -> Request:
        """Fill in the templates, once: what a case holds is never searched for placeholders."""
        messages = messages or [{"role": "user", "content": text}]
        self._values |= {"attachments": list(attachments)}
        self._values |= {"input": text, "messages": messages, "ui_messages": _ui_messages(messages)}
        headers = {"content-type": "application/json", "accept": "application/json, text/event-stream, */*"}
        headers |= {
            name.lower(): self._text(value).strip()
            for name, value in self._settings["headers"].items()
            if not self._awaits_session(value)
        }
        if cookies := [f"{name}={value}" for name, value in self._cookies.items()]:
            headers["cookie"] = "; ".join(filter(None, [headers.get("cookie"), *cookies]))
        for name in (name for name, value in headers.items() if re.search(r"[\0\r\n]", value)):
            raise BadRequest(f"The header {name!r} would hold a line break. Send that value in the `body`.")
        target = self._text(quote(self._target, _URL_SYNTAX + "{}"), lambda value: quote(value, safe=""))
        template = self._settings["body"]
        usual = {"message": "$input"} | ({"attachments": "$attachments"} if attachments else {})
        body = self._filled(usual if template is None else template)
        self._known += (text for _, text in texts_by_path([body, list(messages)]))
        return Request(target, headers, json.dumps(body).encode())

    def answer(self, status: int, headers: Iterable[tuple[str, str]], body: bytes) -> Any:
        """Read a reply, and keep its cookies and session id. Raises `BadReply`."""
        pairs = [(name.lower(), value) for name, value in headers]
        named = dict(pairs)
        reply = ServiceReply(named.get("content-type", ""), body, "x-vercel-ai-data-stream" in named)
        if not 200 <= status < 300:
            said = " ".join((named.get("location") or reply.text).split())[:500]
            raise BadReply(f"The service answered {status}: {said or '(no body)'}{_advice(status)}")
        for cookie in (value for name, value in pairs if name == "set-cookie"):
            name, _, value = cookie.partition(";")[0].partition("=")
            self._cookies[name.strip()] = value.strip()
            if re.search(r"(?i);\s*max-age=(0|-\d+)\s*(;|$)|;\s*expires=[^;]*\b1970\b", cookie):
                del self._cookies[name.strip()]
        # A 202 only acknowledges the request. The answer goes elsewhere, or comes later.
        answer = None if status == 202 else reply.answer(self._settings["answer"], self._settings["event"])
        self.ending, self.beside = reply.ending, reply.beside(answer, self._known)
        if path := self._settings["session"]:
            found = named.get(path.lower(), MISSING) if (found := reply.find(path)) is MISSING else found
            if found is not MISSING:
                self._values["session"] = found
            elif self._values["session"] is None:
                raise BadReply(f"The reply has no `{path}`. Set `session` to a path in it: {reply.shape}")
        return answer

    def _filled(self, template: Any) -> Any:
        if isinstance(template, dict):
            return {
                key: self._filled(each) for key, each in template.items() if not self._awaits_session(each)
            }
        if isinstance(template, list):
            return list(map(self._filled, template))
        if not isinstance(template, str):
            return template
        whole = _PLACEHOLDER.fullmatch(template)
        return self._value(whole) if whole else self._text(template)

    def _awaits_session(self, template: Any) -> bool:
        return self._values["session"] is None and template in ("$session", "${session}")

    def _text(self, template: str, escape: Callable[[str], str] = str) -> str:
        def text_of(found: re.Match[str]) -> str:
            value = self._value(found)
            return escape(value if isinstance(value, str) else "" if value is None else json.dumps(value))

        return _PLACEHOLDER.sub(text_of, template)

    def _value(self, found: re.Match[str]) -> Any:
        if found[1]:
            return "$"
        if not is_placeholder(name := found[2] or found[3]):
            return self._variables[name]
        if (value := value_at(self._values, name)) is MISSING:
            holder = name.partition(".")[0]
            raise BadRequest(
                f"The agent's request uses ${name}, which this case lacks. Add it to `{holder}`."
            )
        return value


def _ui_messages(messages: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return messages as the Vercel AI SDK's `useChat` sends them."""

    def parts(content: Any) -> Any:
        return (
            list(map(_ui_part, content))
            if isinstance(content, list)
            else [{"type": "text", "text": content or ""}]
        )

    return [
        {"id": str(number), "role": each.get("role"), "parts": parts(each.get("content"))}
        for number, each in enumerate(messages)
    ]


def _ui_part(part: Any) -> Any:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            named = {}
        case {"type": "file", "file": {"file_data": str(url), "filename": name}}:
            named = {"filename": name}
        case _:
            return part
    inline = re.match(r"data:([^;,]+)", url)
    return {"type": "file", "mediaType": inline[1] if inline else "image/*", "url": url} | named


def _new_uuid() -> str:
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


def _advice(status: int) -> str:
    if status in (404, 405) or 300 <= status < 400:
        return " Check that the agent's `path` or `url` is where it takes a POST."
    if status in (401, 403):
        return " Check the agent's `headers`."
    return " Check the agent's `body`." if status in (400, 415, 422) else ""
