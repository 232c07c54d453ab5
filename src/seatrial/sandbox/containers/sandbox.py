"""Starts a run's containers, and sees that all of them are removed."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

from seatrial.core.agent import SandboxKind
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.tools import Signature
from seatrial.sandbox import forking
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.containers import image
from seatrial.sandbox.containers.container import Container
from seatrial.sandbox.containers.engine import Engine
from seatrial.sandbox.containers.slot import ContainerSlot
from seatrial.sandbox.guest.protocol import NAMESPACE_GATEWAY, receive

T = TypeVar("T")


class ContainerSandbox:
    kind: SandboxKind = "container"

    def __init__(self, config: SandboxConfig) -> None:
        if not config.agent.image:
            raise InputError("The `container` sandbox needs an image. Write `agent: {image: NAME}`.")
        self.config = config
        self.notes: list[str] = []
        self.signatures: dict[str, Signature] = {}
        self._label = f"seatrial.run={os.urandom(8).hex()}"
        self._common = image.common_arguments(self._label)
        self._starting = asyncio.Semaphore(2 * (os.cpu_count() or 1))
        self._closing = False
        self._janitor: subprocess.Popen[bytes] | None = None
        self._folder = ""
        self._listeners: list[socket.socket] = []
        self._containers: set[Container] = set()
        self._background: set[asyncio.Task[Any]] = set()

    async def start(self) -> None:
        if not forking.ON_LINUX:
            raise InputError("An `image` agent needs Seatrial to run on Linux, beside its container engine.")
        forking.allow_many_files()
        self._folder = tempfile.mkdtemp(prefix="seatrial-")
        try:
            self.engine = Engine(self._folder)
            janitor = [sys.executable, "-I", "-S", str(Path(__file__).with_name("janitor.py"))]
            self._janitor = subprocess.Popen(
                [*janitor, self._label, self._folder, *self.engine.command],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            anchor = self.in_background(image.plan_anchor(self.engine, self._folder))
            self.launch = await image.plan_launch(self.engine, self.config, self._common)
            self._anchor = await anchor
        except BaseException:
            await self.close()
            raise
        if not self.launch.gated:
            self.notes.append("The image has no /bin/sh, so its containers cannot be started ahead of time.")

    async def open_slot(self) -> ContainerSlot:
        path = os.path.join(self._folder, os.urandom(4).hex())
        with socket.create_server(path, family=socket.AF_UNIX) as meeting_point:
            arguments = [*self._common, *self._anchor, path, *map(str, NAMESPACE_GATEWAY)]
            anchor = await self.in_background(self.new_container(arguments, signals_ready=True))
            meeting_point.settimeout(1)  # The anchor has connected and sent before it says that it is ready.
            with meeting_point.accept()[0] as connection:
                listener = socket.socket(fileno=receive(connection, 1)[1][0])
        self._listeners.append(listener)
        slot = ContainerSlot(self, listener, anchor.name)
        if slot.spare:
            await asyncio.shield(slot.spare)
        return slot

    async def close(self) -> None:
        self._closing = True
        await asyncio.gather(*self._background, return_exceptions=True)
        removals = [self.discard(container) for container in list(self._containers)]
        await asyncio.gather(*removals, return_exceptions=True)
        for listener in self._listeners:
            listener.close()
        if janitor := self._janitor:
            self._janitor = None
            await asyncio.to_thread(janitor.communicate, b"orderly")
        shutil.rmtree(self._folder, ignore_errors=True)

    async def new_container(self, arguments: Sequence[str], signals_ready: bool) -> Container:
        async with self._starting:
            if self._closing:
                raise PlatformError("The sandbox was closed.")
            container = Container(self.engine, self.config.limits.output_kb << 10)
            self._containers.add(container)
            await container.start(arguments)
            if signals_ready:
                await container.wait_until_ready()
        return container

    def discard(self, container: Container) -> asyncio.Task[None]:
        self._containers.discard(container)
        return self.in_background(container.remove())

    def in_background(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._background.discard(task)
        if not task.cancelled():
            task.exception()  # Whoever needs the task awaits it. The janitor makes up for a failed removal.
