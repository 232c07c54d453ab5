"""The data that a trial's tools read and write, and the record of how it changed."""

from typing import ClassVar, Literal

from msgspec.structs import force_setattr

from seatrial.core.base import Json, Name, Record, Spec


def is_keyed(rows: Json) -> bool:
    """Whether a table has the shape `{key: row}`."""
    return isinstance(rows, dict) and all(isinstance(row, dict) for row in rows.values())


class TableSource(Spec, frozen=True):
    """The rows of one table. Text alone names a file."""

    shorthand: ClassVar[str] = "file"

    file: Name | None = None
    """A .csv, .tsv, .xlsx, .json, .jsonl or .yaml file of rows."""
    sheet: Name | None = None
    """The sheet of an .xlsx file, if several hold rows."""
    rows: tuple[dict[str, Json], ...] | dict[str, Json] | None = None
    """The rows themselves, in place of `file`, as a list or as `{key: row}`."""
    key: Name = "id"
    """The field that tells one row from another."""

    def __post_init__(self) -> None:
        if (self.file is None) == (self.rows is None):
            raise ValueError("give a table exactly one of `file` and `rows`")
        if isinstance(self.rows, dict) and not is_keyed(self.rows):
            force_setattr(self, "rows", (self.rows,))  # As in any list, one item may stand alone.
        if self.sheet and not (self.file or "").lower().endswith(".xlsx"):
            raise ValueError("only an .xlsx `file` has a `sheet`")


class DatabaseSource(Spec, frozen=True):
    """A SQL database, of which each trial gets a private, writable copy. Text alone is its `source`."""

    shorthand: ClassVar[str] = "source"

    source: Name
    """A SQLite file, a `$VARIABLE` that holds a PostgreSQL URL, or a PostgreSQL dump that ends in `.sql`."""
    path: Name | None = None
    """Where the agent opens its SQLite file, if not at `source`."""
    variable: Name | None = None
    """The variable that leads the agent to its copy. For PostgreSQL the default is `source`, or `DATABASE_URL`."""
    server: Name | None = None
    """For a dump, a `$VARIABLE` with the URL of the PostgreSQL server that the copies are made on."""
    keys: dict[str, tuple[Name, ...]] = {}
    """By table, the columns that tell one row from another, in place of its primary key."""

    def __post_init__(self) -> None:
        if "://" in self.source or "://" in (self.server or ""):
            raise ValueError(
                "name a SQLite file by its path, and put a PostgreSQL URL in a variable: `$DATABASE_URL`"
            )
        for name in (self.server, self.source if self.source.startswith("$") else None):
            if name and not (name.startswith("$") and name[1:].isidentifier()):
                raise ValueError(f"write {name!r} as a variable, such as `$DATABASE_URL`")
        if self.variable and not self.variable.isidentifier():
            raise ValueError("give `variable` a name alone, such as DATABASE_URL")
        if self.source.lower().endswith(".sql") != bool(self.server):
            raise ValueError(
                "a `source` that ends in .sql is a PostgreSQL dump. It needs `server`, and no other does"
            )
        if self.path and not self.is_sqlite:
            raise ValueError("only a SQLite database has a `path`")

    @property
    def is_sqlite(self) -> bool:
        return not (self.server or self.source.startswith("$"))

    @property
    def file(self) -> str | None:
        return None if self.source.startswith("$") else self.source


class WorldSource(Spec, frozen=True):
    """Frozen data. Each trial gets a private copy. Text alone names a snapshot."""

    shorthand: ClassVar[str] = "snapshot"

    snapshot: Name | None = None
    """A file written by `seatrial snapshot capture`."""
    interface: Name | None = None
    """`file.py:Class`, the snapshot side of a data interface. Its queries become tools."""
    tables: dict[str, TableSource] = {}
    """Tables by name. They are added to the snapshot's, replacing any of the same name."""
    database: DatabaseSource | None = None
    """A SQL database on which the agent runs its own queries. Only the suite's world can have one."""

    def over(self, base: "WorldSource | None") -> "WorldSource":
        """Return this world, with the keys that it leaves unset taken from `base`."""
        if base is None:
            return self
        return WorldSource(
            self.snapshot or base.snapshot, self.interface or base.interface, base.tables | self.tables
        )

    @property
    def files(self) -> list[str]:
        named = (self.snapshot, *(table.file for table in self.tables.values()))
        return [name for name in (*named, self.database and self.database.file) if name]


class Change(Record, frozen=True):
    """One row at the start and at the end. It was added if `before` is None, removed if `after` is."""

    table: str
    row: str
    before: dict[str, Json] | None = None
    after: dict[str, Json] | None = None
    made_key: str | None = None
    """The key field of an added row, if the table chose its value. Comparisons leave it out."""


class Reference(Record, frozen=True):
    """What a case's reference calls did to a copy of the world."""

    calls: str
    """The digest of those calls."""
    changes: tuple[Change, ...] = ()
    error: str | None = None


class Retrieval(Record, frozen=True):
    """How near the agent's calls came to one planted needle or instruction."""

    planted: str
    """The digest of what was planted, and where."""
    reach: Literal["never_asked", "missed", "retrieved", "unseen"]
    """`unseen` if it is in a database, no call shows it, and what the agent's queries returned is unknown."""
    calls: tuple[int, ...] = ()
    """Positions among the trace's tool calls: those that retrieved it, or else those that missed it."""


class WorldRecord(Record, frozen=True):
    """All that checks need to know of a trial's world."""

    changes: tuple[Change, ...] = ()
    untouched: tuple[Change, ...] = ()
    """Rows that the case has expectations of, and that the agent left as they were."""
    doubt: str | None = None
    """Why the end state is not known, if it is not."""
    reference: Reference | None = None
    retrievals: tuple[Retrieval, ...] = ()
    scope_attempts: tuple[str, ...] | None = None
    """Each `query(parameter)` by which the agent tried to choose its own scope. None if there is no scope."""
    used_by: tuple[str, ...] | None = None
    """The tools that were called and took the tables. None if the case has no `state`, and in older traces."""
