"""Open a long suite from its index, for a command that reads or changes one case and then ends."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from seatrial.authoring.editor.case_text import CaseText
from seatrial.authoring.editor.editable import EditableSuite
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.files.documents import paused_gc
from seatrial.suites.index import CaseIndex, current_index, save_index
from seatrial.suites.load import Datasets
from seatrial.suites.tracking import TrackedReading


def open_suite(path: Path, datasets: Datasets, indexes: Path | None) -> EditableSuite:
    """Open a suite from its index in `indexes`. Failing that, load all of it, and index it if it is long."""
    if indexes and (found := current_index(indexes, path)):
        with suppress(InputError), paused_gc():  # Only a whole load can say where a problem is.
            return _IndexedSuite(path, datasets, indexes, *found)
    return EditableSuite(path, datasets, indexes=indexes)


class _IndexedCases(Mapping[str, Case]):
    def __init__(self, index: CaseIndex) -> None:
        self._index = index

    def __getitem__(self, case_id: str) -> Case:
        return self._index.case_at(self._index.positions[case_id])

    def __iter__(self) -> Iterator[str]:
        return iter(self._index.ids)

    def __len__(self) -> int:
        return len(self._index.ids)


class _IndexedSuite(EditableSuite):
    """Decodes a case when it is asked for. `suite` has only one case of each kind."""

    def __init__(
        self, path: Path, datasets: Datasets, indexes: Path, index: CaseIndex, reading: TrackedReading
    ) -> None:
        self.path, self.reading, self.origins = path, reading, index.origins(path.parent)
        self.held_out, self._datasets, self._drafted, self._indexes = 0, datasets, {}, indexes
        self._use(index)

    def _use(self, index: CaseIndex) -> None:
        loader = index.loader(self.path, self.reading)
        self._index, self.cases, self.suite = index, _IndexedCases(index), loader.load()
        self._coercion = loader.coercion

    def _take(self, case_id: str, new: Case | None) -> bool:
        with suppress(InputError):
            self._use(self._index.with_case(case_id, new, self.origins, self.path.parent))
            return True
        return False

    def write(
        self, case_id: str, new: Case | None, text: CaseText | None = None, like: Case | None = None
    ) -> EditableSuite:
        after = super().write(case_id, new, text, like)
        if isinstance(after, _IndexedSuite):
            save_index(self._indexes, self.path, after._index, after.reading)
        return after
