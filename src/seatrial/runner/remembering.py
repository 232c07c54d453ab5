"""Work a figure out once for each state of the runs that it reads."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import seatrial
from seatrial.core.base import digest_bytes
from seatrial.core.errors import PlatformError
from seatrial.core.run import Run
from seatrial.store import codec, figures
from seatrial.store.store import Store

T = TypeVar("T")


def remembered(
    store: Store, name: str, runs: Iterable[Run], kind: type[T], work_out: Callable[[], T], *options: object
) -> T:
    """`work_out` may depend only on `options`, the runs and their baselines, the quarantine and labels.

    It must read the runs afresh from the store, since those given may be older than their stamps.
    """
    ids = [each for run in runs for each in (run.id, run.baseline) if each]
    key = digest_bytes(codec.encode([name, ids, options]))
    basis = _basis(store, ids)
    # One that cannot be read or kept is only worked out again.
    with suppress(PlatformError):
        if content := figures.load(store.db, key, basis):
            return codec.decode(content, kind)
    figure = work_out()
    if _basis(store, ids) == basis:
        with suppress(PlatformError):
            figures.save(store.db, key, basis, codec.encode(figure))
    return figure


def _basis(store: Store, ids: list[str]) -> str:
    return code_digest() + figures.basis_of(store.db, ids)


@cache
def code_digest() -> str:
    """A verdict reached by another version's rules is out of date too."""
    files = sorted(Path(seatrial.__file__).parent.rglob("*.py"))
    return digest_bytes(b"".join(map(Path.read_bytes, files)))
