"""Resolve where a store keeps its database and files.

The sandbox needs this before the store opens, so it imports no database library.
"""

import os
from collections.abc import Collection
from pathlib import Path

from seatrial.core.base import Record
from seatrial.core.errors import InputError
from seatrial.files.project import find_project

_DEFAULT = ".seatrial"
_INDEXES = "indexes"
_SQLITE = "sqlite:///"
_POSTGRESQL = ("postgres://", "postgresql://", "postgresql+psycopg://")


class Location(Record, frozen=True):
    database: Path | str
    """A SQLite file, or a PostgreSQL URL."""
    artifacts: Path | str
    """A folder, or an `s3://` URL."""
    paths: tuple[Path, ...]
    """The store's folders on this machine."""

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables with which another process finds this store, from any folder."""
        database = f"{_SQLITE}{self.database}" if isinstance(self.database, Path) else self.database
        return {"SEATRIAL_STORE": database, "SEATRIAL_ARTIFACTS": str(self.artifacts)}


def store_exists() -> bool:
    """Return whether there is a store, so that read-only commands need not create one."""
    return "://" in _named() or os.path.exists(os.path.expanduser(_named()))


def local_paths(location: str | Path | None = None, artifacts: str | Path | None = None) -> list[Path]:
    """Create and return the store's local folders, which agents must not see."""
    return list(locate(location, artifacts).paths)


def index_folder(store: str | Path | None = None) -> Path | None:
    """Return where the indexes of long suites are kept, creating nothing. None if the store is not a local folder."""
    named = str(store or _named())
    return None if "://" in named else Path(named).expanduser().resolve() / _INDEXES


def locate(store: str | Path | None, artifacts: str | Path | None) -> Location:
    """Read the two settings, and make the folders that they name."""
    database, default, paths = _database(str(store or _named()))
    artifacts = str(artifacts or os.environ.get("SEATRIAL_ARTIFACTS") or default or "")
    if not artifacts:
        raise InputError(
            "SEATRIAL_STORE names a database server, so set SEATRIAL_ARTIFACTS to a folder or an s3:// URL "
            "for the traces."
        )
    if artifacts.startswith("s3://"):
        return Location(database, artifacts, paths)
    if "://" in artifacts:
        raise InputError(f"SEATRIAL_ARTIFACTS must be a folder or an s3:// URL, not {_scheme(artifacts)}")
    folder = _folder(artifacts, "SEATRIAL_ARTIFACTS")
    covered = any(folder.is_relative_to(path) for path in paths)
    return Location(database, folder, paths if covered else (*paths, folder))


def locate_other(store: str, artifacts: str | None) -> Location:
    """Locate a second store, which must exist. SEATRIAL_ARTIFACTS does not apply to it."""
    file = Path(store.removeprefix(_SQLITE), "" if store.startswith(_SQLITE) else "store.db").expanduser()
    if (store.startswith(_SQLITE) or "://" not in store) and not file.is_file():
        raise InputError(f"There is no store at {store}: {file} is missing. Check the path.")
    if not (traces := artifacts or _database(store)[1]):
        raise InputError("Say with --artifacts where the other store keeps its traces.")
    return locate(store, traces)


def other_stores(own: Collection[Path], suite_folder: Path) -> list[Path]:
    """List the default stores that runs of a suite from other working folders may have used.

    There are none if the store in use, whose folders are `own`, was chosen by the user.
    """
    if os.environ.get("SEATRIAL_STORE") or Path(_named()).resolve() not in own:
        return []
    near = [folder / _DEFAULT for folder in (suite_folder, *suite_folder.parents)]
    near += find_project(suite_folder).glob(f"*/{_DEFAULT}")
    return [each for each in dict.fromkeys(near) if each not in own and os.path.isfile(each / "store.db")]


def _named() -> str:
    """Return SEATRIAL_STORE, else the nearest store from here up to the project's top, else a new one here."""
    if named := os.environ.get("SEATRIAL_STORE"):
        return named
    here = Path.cwd()
    top = find_project(here)
    above = (folder / _DEFAULT for folder in (here, *here.parents) if folder.is_relative_to(top))
    return os.path.relpath(next((each for each in above if os.path.isfile(each / "store.db")), _DEFAULT))


def _database(store: str) -> tuple[Path | str, Path | None, tuple[Path, ...]]:
    """Return the database, the default folder for traces, and the database's local folders."""
    if store.startswith(_POSTGRESQL):
        return store, None, ()
    if "://" not in store:
        folder = _folder(store, "SEATRIAL_STORE")
        return folder / "store.db", folder / "artifacts", (folder,)
    name = store.removeprefix(_SQLITE)
    if name in (store, "", ":memory:"):
        raise InputError(
            "SEATRIAL_STORE must be a folder, sqlite:///FILE or postgresql://USER@HOST/DATABASE, "
            f"not {_scheme(store)}"
        )
    # SQLite's own files come and go beside this one, so only their whole folder can be hidden reliably.
    file = Path(name).expanduser().resolve()
    return file, file.with_name(f"{file.name}-artifacts"), (_folder(file.parent, "SEATRIAL_STORE"),)


def _scheme(url: str) -> str:
    """Return only a URL's scheme, since the rest may hold a password."""
    return url.partition("://")[0] + "://..."


def _folder(name: str | Path, setting: str) -> Path:
    folder = Path(name).expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if all(each.name == _INDEXES for each in folder.iterdir()):
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise InputError(
            f"Cannot keep a store in {folder}: {error.strerror}. Set {setting} to a writable folder."
        ) from error
    return folder
