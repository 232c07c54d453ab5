"""Loads a suite that someone else wrote: each part is vetted before any file that it names is read."""

from collections.abc import Iterator
from os.path import commonpath
from pathlib import Path

from msgspec.structs import replace

from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.suite import Suite
from seatrial.files.documents import Document, paused_gc, read_document
from seatrial.files.misfits import Fault
from seatrial.files.project import find_project, may_match
from seatrial.files.text import input_error
from seatrial.runner.project import datasets_in
from seatrial.store.store import Store
from seatrial.suites.case_files import DatasetEntry, Entry, Origin, Reading
from seatrial.suites.load import Datasets, Loader
from seatrial.suites.references import References
from seatrial.team.bundles.allowlist import Vetting
from seatrial.team.bundles.unpacking import manifest_at, team_at


class _VettedReading(Reading):
    def __init__(self, vetting: Vetting) -> None:
        super().__init__(vetting.folder, vetting.boundary)
        self._vetting = vetting

    def note(self, path: Path) -> Path:
        self._vetting.need(path)
        return super().note(path)

    def matching(self, pattern: str) -> list[Path]:
        if Path(pattern).is_absolute() or not may_match(pattern, self.folder, self._vetting.root):
            raise self._vetting.outside(pattern)
        return super().matching(pattern)


class _VettedReferences(References):
    def __init__(self, vetting: Vetting) -> None:
        super().__init__(vetting.folder, vetting.boundary)
        self._vetting = vetting
        self.settings: Suite | None = None

    def add(self, owner: Suite | Case) -> list[Fault]:
        if isinstance(owner, Suite):
            self.settings = owner
        return list(self._vetting.faults(owner)) or super().add(owner)


class _VettedLoader(Loader):
    def __init__(self, document: Document, vetting: Vetting, datasets: Datasets | None) -> None:
        assert document.path
        super().__init__(document, _VettedReading(vetting), datasets)
        self._references = self.vetted = _VettedReferences(vetting)
        self.reading.note(document.path)


class _Surveyor(_VettedLoader):
    """Datasets are in the team's store, which the sender does not have."""

    skipped = False

    def _published(self, entry: DatasetEntry, origin: Origin) -> Iterator[Entry]:
        self.skipped = True
        return iter(())

    def load(self, paraphrases: bool = True) -> Suite:
        try:
            return super().load(paraphrases)
        except InputError:
            if not (self.skipped and self.vetted.settings):
                raise
            # The missing cases may be the cause. A worker, which has them, will say if they are not.
            return replace(self.vetted.settings, source=self._source())


def survey(path: Path) -> tuple[Suite, Vetting]:
    """A suite of the user's own, as far as it is known here, and the files that it needs."""
    path = path.absolute().parent.resolve() / path.name
    document = read_document(path)
    root = find_project(path.parent)
    if isinstance(document.data, dict) and isinstance(project := document.data.get("project"), str):
        root = Path(commonpath([root, (path.parent / project).resolve()]))
    vetting = Vetting(path.parent, root, submitted=False)
    return _load(_Surveyor, document, vetting, None), vetting


def load_submitted(root: Path, path: Path, store: Store | Path | str | None) -> Suite:
    """Load a suite of the bundle unpacked at `root`, with the datasets of the team that sent it."""
    team = team_at(root)
    datasets = datasets_in(store.of_team(team) if isinstance(store, Store) else store, team)
    vetting = Vetting(path.parent.resolve(), root, submitted=True)
    suite = _load(_VettedLoader, read_document(path), vetting, datasets)
    variables = manifest_at(root).variables if suite.env_file else {}
    if variables is None:
        message = f"env_file {suite.env_file!r} is never sent from a commit. Write its settings under `env`."
        raise input_error(path, None, message)
    return replace(suite, env=variables | suite.env, env_file=None, project=suite.project or str(root))


def _load(
    kind: type[_VettedLoader],
    document: Document,
    vetting: Vetting,
    datasets: Datasets | None,
) -> Suite:
    try:
        with paused_gc():
            return kind(document, vetting, datasets).load()
    except ValueError as error:
        raise input_error(document.path, None, str(error)) from None
