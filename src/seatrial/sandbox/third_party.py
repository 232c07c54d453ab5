"""Load a sandbox class by import path, check it, and report its exceptions as platform failures."""

import inspect
import socket
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from seatrial.core.errors import InputError, PlatformError, SeatrialError
from seatrial.core.ports import AgentResult, Sandbox, Slot, TaskInput
from seatrial.core.tools import Signature
from seatrial.core.trace import Ending, Event, Gap
from seatrial.files.code import load_object
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.gaps import unwatched_functions, unwatched_processes
from seatrial.sandbox.network import refuse_mocked_addresses

_SANDBOX_METHODS = ("start", "open_slot", "close")
_SLOT_MEMBERS = ("listener", "prefix", "run", "stop")


class ThirdPartySandbox:
    """Wraps the class that `config.kind` names. Its `notes` and `signatures` are optional."""

    def __init__(self, config: SandboxConfig) -> None:
        # Always the import path, so that a run never records a built-in sandbox that it did not use.
        self.kind = config.kind or ""
        self.notes: list[str] = []
        self.signatures: dict[str, Signature] = {}
        self._replaced = config.replaced
        sandbox_class = _load_class(self.kind, config)
        refuse_mocked_addresses(config, f"an agent in the sandbox {self.kind}")
        self._gaps = (*unwatched_processes(f"in the sandbox {self.kind}"), *unwatched_functions(config))
        with _as_platform_error(self.kind):
            self._inner = sandbox_class(config)

    async def start(self) -> None:
        with _as_platform_error(self.kind):
            await self._inner.start()
        self.notes += getattr(self._inner, "notes", [])
        self.signatures = getattr(self._inner, "signatures", {})
        if missing := self._replaced.keys() - self.signatures.keys():
            raise InputError(
                f"The sandbox {self.kind} did not replace the function of the tool {min(missing)!r}, so the "
                "real one would run. Use a built-in sandbox, or remove `replaces`."
            )

    async def open_slot(self) -> Slot:
        with _as_platform_error(self.kind):
            slot = await self._inner.open_slot()
        for name in _SLOT_MEMBERS:
            if not _has_own(slot, name):
                raise InputError(
                    f"The sandbox {self.kind} opened a slot that has no `{name}`. "
                    f"A slot needs {', '.join(_SLOT_MEMBERS)}: see seatrial.sandbox.plugin.Slot."
                )
        return _GuardedSlot(self.kind, slot, self._gaps)

    async def close(self) -> None:
        with _as_platform_error(self.kind):
            await self._inner.close()


class _GuardedSlot:
    on_log: Callable[[bytes], None] | None = None

    def __init__(self, kind: str, inner: Slot, gaps: tuple[Gap, ...]) -> None:
        self._kind, self._inner, self._gaps = kind, inner, gaps
        self.listener: socket.socket = inner.listener
        self.prefix = inner.prefix

    def watch(self, observe: Callable[[Event | Gap], None]) -> None:
        if _has_own(self._inner, "watch"):
            self._inner.watch(observe)
        else:
            for gap in self._gaps:
                observe(gap)

    async def run(self, task_input: TaskInput) -> AgentResult:
        try:
            self._inner.on_log = self.on_log
            result = await self._inner.run(task_input)
            if not isinstance(result, AgentResult):
                raise TypeError(f"`run` returned a {type(result).__name__}, not an AgentResult")
        except Exception as error:
            detail = f"The sandbox {self._kind} failed: {type(error).__name__}: {error}"
            return AgentResult("platform", 0, detail=detail, log=traceback.format_exc())
        return result

    def stop(self, ending: Ending, detail: str) -> None:
        self._inner.stop(ending, detail)


def _load_class(reference: str, config: SandboxConfig) -> Any:
    if config.boundary:
        raise InputError(
            f"A worker never runs the sandbox {reference!r}, which is unconfined code. Remove it."
        )
    try:
        found = load_object(reference, config.suite_folder or config.folder)
    except InputError as error:
        raise InputError(f"Cannot load the sandbox {reference}. {error}") from error
    if not isinstance(found, type):
        raise InputError(f"The sandbox {reference} is a {type(found).__name__}. Name a class.")
    for name in _SANDBOX_METHODS:
        if not (_has_own(found, name) and inspect.iscoroutinefunction(getattr(found, name))):
            raise InputError(
                f"The sandbox {reference} has no method `async def {name}`. "
                f"A sandbox needs {', '.join(_SANDBOX_METHODS)}: see seatrial.sandbox.plugin.Sandbox."
            )
    return found


def _has_own(owner: object, name: str) -> bool:
    """Whether `owner` has the member, other than as an empty one inherited from a protocol."""
    found = inspect.getattr_static(owner, name, None)
    return found is not None and all(found is not vars(each).get(name) for each in (Sandbox, Slot))


@contextmanager
def _as_platform_error(kind: str) -> Iterator[None]:
    try:
        yield
    except SeatrialError:
        raise
    except Exception as error:
        raise PlatformError(f"The sandbox {kind} failed:\n{traceback.format_exc().rstrip()}") from error
