"""A sandbox that cannot be set up until other confined code has answered."""

from collections.abc import Awaitable, Callable

from seatrial.core.ports import Sandbox, Slot
from seatrial.core.tools import Signature


class DeferredSandbox:
    kind: str
    signatures: dict[str, Signature]

    def __init__(self, create: Callable[[], Awaitable[Sandbox]]) -> None:
        self.notes: list[str] = []
        self._create = create
        self._inner: Sandbox | None = None

    async def start(self) -> None:
        self._inner = inner = await self._create()
        await inner.start()
        self.kind, self.signatures = inner.kind, inner.signatures
        self.notes += inner.notes

    async def open_slot(self) -> Slot:
        assert self._inner
        return await self._inner.open_slot()

    async def close(self) -> None:
        if self._inner:
            await self._inner.close()
