"""Work a figure out once for each state of the runs that it reads."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar

from seatrial.core.base import digest_bytes
from seatrial.core.errors import PlatformError
from seatrial.core.run import Run
from seatrial.history.cache import storage
from seatrial.store import codec
from seatrial.store.store import Store

T = TypeVar("T")


def cached(
    store: Store, name: str, runs: Iterable[Run], kind: type[T], work_out: Callable[[], T], *options: object
) -> T:
    """`work_out` may depend only on `options`, the runs and their baselines, the quarantine and labels.

    It must read the runs afresh from the store, since those given may be older than their stamps.
    """
    key, ids = _key_of(store, name, runs, options)
    # Many who ask at once wait for the first.
    with _lock_of(key):
        basis = storage.basis_of(store.db, ids)
        if (figure := _load(store, key, basis, kind)) is None:
            # A change from here on renews a stamp, so what is saved under this basis is then never found.
            figure = work_out()
            with suppress(PlatformError):
                storage.save(store.db, key, basis, codec.encode(figure))
        return figure


def peek_cache(store: Store, name: str, runs: Iterable[Run], kind: type[T]) -> T | None:
    """What `remembered` holds now, without waiting or working anything out."""
    key, ids = _key_of(store, name, runs, ())
    return _load(store, key, storage.basis_of(store.db, ids), kind)


def _key_of(store: Store, name: str, runs: Iterable[Run], options: object) -> tuple[str, list[str]]:
    """With the ids of all the runs that the figure reads."""
    ids = [each for run in runs for each in (run.id, run.baseline) if each]
    return digest_bytes(codec.encode([code_digest(), store.team, name, ids, options])), ids


def _load(store: Store, key: str, basis: str, kind: type[T]) -> T | None:
    with suppress(PlatformError):  # One that cannot be read is only worked out again.
        if content := storage.load(store.db, key, basis):
            return codec.decode(content, kind)
    return None


@lru_cache(maxsize=1024)
def _lock_of(_key: str) -> threading.Lock:
    return threading.Lock()


@cache
def code_digest() -> str:
    """A verdict reached by another version's rules is out of date too.

    A process that lives long asks at its start, before an upgrade can replace the files that it runs.
    """
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    return digest_bytes(b"".join(map(Path.read_bytes, files)))
