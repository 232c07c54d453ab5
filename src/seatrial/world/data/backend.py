"""Answer a data interface's queries from a snapshot."""

import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seatrial.core.base import Json
from seatrial.core.errors import InputError, PlatformError, Problem
from seatrial.core.ports import ToolSchema
from seatrial.core.tool_error import ToolError
from seatrial.world.data.interface import DataInterface, FromSnapshot
from seatrial.world.data.query import QueryError
from seatrial.world.data.snapshot import Snapshot, read_snapshot
from seatrial.world.functions import ArgumentError

if TYPE_CHECKING:
    from seatrial.world.tables import Tables


class SnapshotBackend:
    """A snapshot together with the class that answers queries from it."""

    def __init__(self, snapshot: Snapshot, implementation: type[FromSnapshot]) -> None:
        self.snapshot = snapshot
        self.implementation = implementation
        self.schemas = [ToolSchema(**each.as_tool()) for each in implementation.queries.values()]
        self.scope_names = frozenset(implementation.scope_types)
        self.reference = _reference(implementation.interface)
        """The import path from which the sandbox loads the interface, to create `task.data`."""

    def call(self, tables: "Tables", name: str, args: Json) -> Json:
        try:
            data = self.implementation(tables, now=tables.now or self.snapshot.moment, **self.snapshot.scope)
            with tables.during_call(writable=data.queries[name].writes):
                return _without_waiting(data.acall(name, args))
        except QueryError as error:
            raise ArgumentError(str(error)) from None
        except ToolError:
            raise
        except Exception as error:
            where = f"{self.implementation.__name__}.{name}"
            advice = ""
            if isinstance(error, LookupError) and name not in self.snapshot.queries:
                advice = " The query is newer than the snapshot. If it needs more data, capture that again."
            raise PlatformError(f"{where} raised {type(error).__name__}: {error}{advice}") from error


def open_backend(path: Path, implementation: Any) -> SnapshotBackend:
    """Read a snapshot. Raises `InputError` if it no longer matches the implementation's interface."""
    if not (isinstance(implementation, type) and issubclass(implementation, FromSnapshot)):
        raise InputError(
            f"{getattr(implementation, '__name__', implementation)} cannot answer from a snapshot. Name the "
            "class that derives from both your interface and `seatrial.data.FromSnapshot`."
        )
    check_usable(implementation)
    snapshot = read_snapshot(path)
    if problems := _incompatibilities(snapshot, implementation):
        raise InputError(*(Problem(f"{each} Capture the snapshot again.", str(path)) for each in problems))
    return SnapshotBackend(snapshot, implementation)


def check_usable(implementation: type[DataInterface]) -> None:
    """Reject an implementation that would otherwise fail in the middle of a run."""
    if not implementation.queries:
        raise InputError(f"{implementation.__name__} has no queries. Derive it from your interface.")
    for name, declared in implementation.queries.items():
        if hasattr(getattr(implementation, name), "declares"):
            raise InputError(f"{implementation.__name__} does not implement {name}.")
        try:
            _ = declared.fingerprint
        except (TypeError, NameError) as error:
            raise InputError(f"The types of the query {name} have no JSON form: {error}") from None


def _incompatibilities(snapshot: Snapshot, implementation: type[DataInterface]) -> list[str]:
    name = implementation.interface.__name__
    if snapshot.interface != name:
        return [f"This snapshot is of {snapshot.interface or 'no interface'}, not of {name}."]
    found = []
    for query, declared in implementation.queries.items():
        if query not in snapshot.queries:
            continue  # A new query reads the tables that are there.
        for part, fingerprint in declared.fingerprint.items():
            if snapshot.queries[query].get(part) != fingerprint:
                found.append(f"The {part} of the query {query} changed after this snapshot was captured.")
    if snapshot.version != implementation.version:
        found.append(
            f"This is a snapshot of version {snapshot.version} of {name}, not {implementation.version}."
        )
    if snapshot.scope.keys() != implementation.scope_types.keys():
        found.append(f"The scope of {name} is no longer: {', '.join(snapshot.scope) or 'none'}.")
    return found


def _reference(interface: type) -> str:
    module = sys.modules[interface.__module__]
    path = Path(module.__file__ or "")
    # A file loaded by its path has a made-up module name, which the sandbox could not import.
    importable = "." in module.__name__ or (module.__name__ == path.parent.name and path.stem == "__init__")
    return f"{module.__name__ if importable else path}:{interface.__qualname__}"


def _without_waiting(call: Coroutine[Any, Any, Json]) -> Json:
    try:
        call.send(None)
    except StopIteration as finished:
        return finished.value
    call.close()
    raise RuntimeError("a snapshot query must read only `self.tables`, and wait for nothing")
