"""Load a submitted suite, checking each part against the allowlist before any file it names is read."""

from collections.abc import Iterator
from os.path import commonpath
from pathlib import Path

from msgspec.structs import replace

from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.suite import Suite
from seatrial.files.documents import Document, paused_gc, read_document
from seatrial.files.project import find_project, may_match
from seatrial.files.text import input_error
from seatrial.files.validate import FieldError
from seatrial.runner.project import datasets_in
from seatrial.store.store import Store
from seatrial.suites.case_files import DatasetEntry, Entry, Origin, Reading
from seatrial.suites.load import Datasets, Loader
from seatrial.suites.references import References
from seatrial.team.bundles.allowlist import Allowlist
from seatrial.team.bundles.unpacking import manifest_at, team_at


class _CheckedReading(Reading):
    def __init__(self, allowlist: Allowlist) -> None:
        super().__init__(allowlist.folder, allowlist.boundary)
        self._allowlist = allowlist

    def note(self, path: Path) -> Path:
        self._allowlist.need(path)
        return super().note(path)

    def matching(self, pattern: str) -> list[Path]:
        if Path(pattern).is_absolute() or not may_match(pattern, self.folder, self._allowlist.root):
            raise self._allowlist.outside(pattern)
        return super().matching(pattern)


class _CheckedReferences(References):
    def __init__(self, allowlist: Allowlist) -> None:
        super().__init__(allowlist.folder, allowlist.boundary)
        self._allowlist = allowlist
        self.settings: Suite | None = None

    def add(self, owner: Suite | Case) -> list[FieldError]:
        if isinstance(owner, Suite):
            self.settings = owner
        return list(self._allowlist.errors(owner)) or super().add(owner)


class _CheckedLoader(Loader):
    def __init__(self, document: Document, allowlist: Allowlist, datasets: Datasets | None) -> None:
        assert document.path
        super().__init__(document, _CheckedReading(allowlist), datasets)
        self._references = self.checked = _CheckedReferences(allowlist)
        self.reading.note(document.path)


class _SenderLoader(_CheckedLoader):
    """Loads on the sender's machine, skipping datasets, which only the team's store has."""

    skipped = False

    def _published(self, entry: DatasetEntry, origin: Origin) -> Iterator[Entry]:
        self.skipped = True
        return iter(())

    def load(self, paraphrases: bool = True) -> Suite:
        try:
            return super().load(paraphrases)
        except InputError:
            if not (self.skipped and self.checked.settings):
                raise
            # The missing cases may be the cause. A worker, which has them, will say if they are not.
            return replace(self.checked.settings, source=self._source())


def load_to_send(path: Path, *, earlier: bool = False) -> tuple[Suite, Allowlist]:
    """Load the user's own suite as a worker would, and collect the files that it needs."""
    path = path.absolute().parent.resolve() / path.name
    document = read_document(path)
    root = find_project(path.parent)
    if isinstance(document.data, dict) and isinstance(project := document.data.get("project"), str):
        root = Path(commonpath([root, (path.parent / project).resolve()]))
    allowlist = Allowlist(path.parent, root, submitted=False)
    return _load(_SenderLoader, document, allowlist, None, earlier), allowlist


def load_submitted(
    root: Path, path: Path, store: Store | Path | str | None, *, earlier: bool = False
) -> Suite:
    """Load a suite of the bundle unpacked at `root`, with the datasets of the team that sent it."""
    team = team_at(root)
    datasets = datasets_in(store.of_team(team) if isinstance(store, Store) else store, team)
    allowlist = Allowlist(path.parent.resolve(), root, submitted=True)
    suite = _load(_CheckedLoader, read_document(path), allowlist, datasets, earlier)
    variables = manifest_at(root).variables if suite.env_file else {}
    if variables is None:
        message = f"env_file {suite.env_file!r} is never sent from a commit. Write its settings under `env`."
        raise input_error(path, None, message)
    return replace(suite, env=variables | suite.env, env_file=None, project=suite.project or str(root))


def _load(
    kind: type[_CheckedLoader],
    document: Document,
    allowlist: Allowlist,
    datasets: Datasets | None,
    earlier: bool,
) -> Suite:
    try:
        with paused_gc():
            loader = kind(document, allowlist, datasets)
            loader.is_earlier = earlier
            return loader.load()
    except ValueError as error:
        raise input_error(document.path, None, str(error)) from None
