"""The `Task` that a Python agent is called with."""

from __future__ import annotations

import json

from seatrial.core.tool_error import ToolError as ToolError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from datetime import datetime
    from typing import Any


class Tools:
    """The trial's mock tools. Safe to call from several threads or tasks at once."""

    def __init__(self, schemas: bytes) -> None:
        self._schemas = schemas

    @property
    def schemas(self) -> list[Any]:
        """One dict a tool, in the form that the openai SDK takes as `tools=`."""
        return [{"type": "function", "function": tool} for tool in json.loads(self._schemas)]

    def call(self, name: str, args: Any = None) -> Any:
        """The tool's result. Raises `ToolError` if it gives an error."""
        from seatrial.sandbox.guest import tool_client

        return tool_client.call(name, args)

    async def acall(self, name: str, args: Any = None) -> Any:
        from seatrial.sandbox.guest import tool_client

        return await tool_client.acall(name, args)


class AttachedFile:
    """One of a case's images and PDFs."""

    def __init__(self, name: str, media_type: str, data: str) -> None:
        self.name: str = name
        self.media_type: str = media_type
        """Such as `image/png` or `application/pdf`."""
        self.data: str = data
        """Its content in base64."""

    @property
    def content(self) -> bytes:
        from binascii import a2b_base64

        return a2b_base64(self.data)

    @property
    def url(self) -> str:
        """Its content as a `data:` URL."""
        return f"data:{self.media_type};base64,{self.data}"

    def save(self) -> str:
        """Write it to a new temporary file of its name, and return the path."""
        import os
        import tempfile

        with open(path := os.path.join(tempfile.mkdtemp(), self.name), "wb") as file:
            file.write(self.content)
        return path


class Task:
    """One case, as the agent sees it."""

    def __init__(
        self,
        input: Any,
        messages: bytes,
        context: bytes,
        tools: bytes,
        now: str | None,
        interface: str | None,
        attachments: Sequence[dict[str, str]] = (),
    ) -> None:
        self.input = input
        """The last user message, or the dict of a case whose `input` is an object."""
        self.messages: list[Any] = json.loads(messages) if messages else [{"role": "user", "content": input}]
        self.attachments: list[AttachedFile] = [AttachedFile(**each) for each in attachments]
        """The case's images and PDFs. They are also parts of `messages`, as the openai SDK takes them."""
        self.context: dict[str, Any] = json.loads(context) if context else {}
        self.tools = Tools(tools)
        self._now = now
        self._interface = interface
        self._data: Any = None

    @property
    def data(self) -> Any:
        """A stand-in for the suite's data interface, which answers from the frozen world."""
        if self._data is None:
            from seatrial.sandbox.guest.interface import stand_in

            self._data = stand_in(self._interface, self.tools, ToolError)
        return self._data

    @property
    def now(self) -> datetime:
        """The moment at which the world is frozen, or else the present."""
        from datetime import UTC, datetime

        return datetime.fromisoformat(self._now) if self._now else datetime.now(UTC)
