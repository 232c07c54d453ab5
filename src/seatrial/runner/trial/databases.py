"""Give each trial of a run a private copy of the suite's database, and add what it changed to its trace."""

import asyncio
import os
import stat
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from seatrial.core.case import Case
from seatrial.core.errors import InputError, PlatformError, Problem
from seatrial.core.ports import Slot
from seatrial.core.suite import Suite
from seatrial.core.trace import Gap, Trace
from seatrial.core.world import DatabaseSource, WorldRecord
from seatrial.files.sqlite import SIDE_FILES, marks
from seatrial.gateway.listener import GRACE_SECONDS, SlotListener
from seatrial.runner.trial.missed_database import missed_file, missed_server
from seatrial.runner.trial.private import PrivateRoot
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.guest.protocol import DATABASE, FETCHED, INSIDE, MAX_FETCHED
from seatrial.suites.databases import check_tool_functions
from seatrial.world.database.base import Copy, Database
from seatrial.world.database.expectations import DatabaseCase

if TYPE_CHECKING:
    from seatrial.world.database.postgres import PostgresDatabase
    from seatrial.world.database.postgres_proxy import Proxy
    from seatrial.world.database.sqlite import SqliteDatabase

RunTrial = Callable[[], Awaitable[Trace]]

_BY_VARIABLE = (
    "Have the agent read its database from a variable, and name that: "
    "`database: {source: ..., variable: NAME}`."
)


class TrialDatabases:
    """Copies the database when it is made. Raises `InputError` if it or a case cannot be used."""

    def __init__(self, suite: Suite, variables: Mapping[str, str], private: PrivateRoot) -> None:
        assert suite.world
        assert suite.world.database
        self._suite, self._source = suite, suite.world.database
        self._variables, self._private = variables, private
        tools = (suite.tools, *(case.tools for case in suite.cases))
        self._runs_unconfined = any(tool.function for each in tools for tool in each.values())
        check_tool_functions(suite, self._source)
        self._database = self._open(self._source)
        self.digest = self._database.digest
        try:
            self._database.use_keys(self._source.keys)
            self._cases = {case.id: self._checked(case) for case in suite.cases}
        except BaseException:
            self._database.close()
            raise
        self.rest = replace(suite, cases=tuple(each.rest for each in self._cases.values()))
        """The suite as its world's other tables see it."""
        self.room: int | None = getattr(self._database, "room", None)
        """The most trials that can run at once."""

    @property
    def database(self) -> Database:
        """The data from which every trial starts."""
        return self._database

    def rest_of(self, case: Case) -> Case:
        return self._cases[case.id].rest

    def added_to(self, config: SandboxConfig) -> SandboxConfig:
        """Return the config with the database under the agent's usual path or variable."""
        if config.agent.model:
            raise self._error("A `model` agent runs no SQL. Give its tools `tables`, or test a program.")
        if config.agent.url:
            raise self._error(
                "A running service keeps its own database. Have Seatrial start it, with `serve`."
            )
        config = replace(config, database=True, reuse=False)
        return self._with_file(config) if self._source.is_sqlite else self._with_server(config)

    def notes(self, slots: int) -> list[str]:
        if not self.room or self.room >= min(slots, len(self._cases) * self._suite.repeats):
            return []
        return [f"At most {self.room} trials run at once. For more, raise PostgreSQL's max_connections."]

    def check_sandbox(self, kind: str | None, config: SandboxConfig) -> None:
        """Refuse a sandbox in which the agent would open some other file than its copy."""
        self._runs_unconfined |= kind == "process"
        if not self._source.is_sqlite or self._source.variable or kind in (None, "namespace", "container"):
            return
        if kind != "landlock" or not config.agent.python:
            raise self._error(
                f"The {kind!r} sandbox cannot put a private copy at {self._source.path or self._source.source} for "
                f"this agent. {_BY_VARIABLE}"
            )

    async def trace(self, slot: Slot, listener: SlotListener, case: Case, run: RunTrial) -> Trace:
        """Run one trial on a new copy of the database."""
        private: Path | None = getattr(slot, "private", None)
        if self._source.is_sqlite and private is None:
            raise self._error("This sandbox has no private folders, so it cannot have a SQLite database.")
        folder = private / DATABASE if private and self._source.is_sqlite else None
        try:
            copy = await asyncio.to_thread(self._database.copy, folder)
        except PlatformError as error:
            return _not_run(error)
        try:
            trace = await self._trace(copy, slot, listener, folder, self._cases[case.id], run)
        except PlatformError as error:
            trace = _not_run(error)
        # If this fails, the run stops: the next trial would not start from the original.
        await asyncio.to_thread(copy.discard)
        return trace

    async def close(self) -> None:
        await asyncio.to_thread(self._database.close)

    async def _trace(
        self,
        copy: Copy,
        slot: Slot,
        listener: SlotListener,
        folder: Path | None,
        case: DatabaseCase,
        run: RunTrial,
    ) -> Trace:
        planted = await asyncio.to_thread(case.plant, copy) if case.sought else {}
        doubt = None
        if folder:
            before = self._marks()
            if case.sought:
                (folder / FETCHED).touch()
            trace = await run()
            if self._marks() != before:
                doubt = (
                    "the real database file changed, so the agent or a tool function may have written to it"
                )
            rows = _fetched(folder / FETCHED) if case.sought else None
        else:
            proxy = _proxy_for(copy, slot, listener, keeps_rows=bool(case.sought))
            listener.on_database = proxy.accept
            try:
                trace = await run()
            finally:
                listener.on_database = None
                if not await proxy.close(GRACE_SECONDS):
                    doubt = "a query was still running when the trial ended"
            rows = proxy.rows
        try:
            found = await asyncio.to_thread(case.record, copy, planted)
        except PlatformError as error:
            found, doubt = WorldRecord(), str(error)
        world = trace.world or WorldRecord()
        world = replace(
            world,
            changes=(*world.changes, *found.changes),
            untouched=(*world.untouched, *found.untouched),
            doubt=world.doubt or doubt,
            retrievals=(*world.retrievals, *case.retrievals(trace, rows)),
        )
        missed = await asyncio.to_thread(self._missed, trace) if trace.events else ()
        return replace(trace, world=world, gaps=(*trace.gaps, *missed))

    def _missed(self, trace: Trace) -> tuple[Gap, ...]:
        if self._source.is_sqlite:
            return tuple(missed_file(trace, self._real[0], self._database.tables))
        database: PostgresDatabase = self._database  # type: ignore[assignment]
        hosts = database.address.settings.get("host", "").split(",")
        return tuple(missed_server(trace, hosts, database.port, self._variable))

    def _marks(self) -> object:
        """Tool functions can reach the real files, and so can an unconfined agent that ignores its variable."""
        return [marks(file) for file in self._real] if self._runs_unconfined else None

    def _open(self, source: DatabaseSource) -> Database:
        file = Path(self._suite.source.folder, source.source)
        if source.is_sqlite:
            from seatrial.world.database.sqlite import SqliteDatabase

            if (size := file.stat().st_size >> 20) >= (most := self._suite.limits.scratch_mb):
                raise self._error(
                    f"{source.source} has {size} MB, and a trial cannot write past {most} MB in a file. "
                    f"Set `limits: {{scratch_mb: {2 * size}}}`."
                )
            return SqliteDatabase(file, Path(tempfile.mkdtemp(dir=self._private.path)), file.name)
        from seatrial.world.database.postgres import PostgresDatabase
        from seatrial.world.database.postgres_source import Address

        place = source.server or source.source
        if not (url := self._variables.get(place[1:])):
            raise self._error(f"{place} is not set. Set it to a URL such as postgresql://USER@HOST/NAME.")
        return PostgresDatabase(Address(url, place), file if source.server else None)

    def _checked(self, case: Case) -> DatabaseCase:
        world = case.world.over(self._suite.world) if case.world else self._suite.world
        assert world
        try:
            if both := world.tables.keys() & self._database.tables.keys():
                raise InputError(f"The table {min(both)!r} is in both `tables` and the database. Rename one.")
            return DatabaseCase(self._database, case, bool(world.tables or world.snapshot))
        except InputError as error:
            raise self._error(f"Case {case.id!r}: {error}") from None

    def _with_file(self, config: SandboxConfig) -> SandboxConfig:
        source, suite = self._source, self._suite
        database: SqliteDatabase = self._database  # type: ignore[assignment]
        if not source.variable and any(getattr(each, "workspace", None) for each in (suite, *suite.cases)):
            raise self._error(
                f"In a `workspace`, the database's path would lead to another file. {_BY_VARIABLE}"
            )
        self.check_sandbox("container" if config.agent.image else config.kind, config)
        written = source.path or source.source
        usual = (config.folder / written).resolve()
        self._real = real = (usual, Path(suite.source.folder, source.source).resolve())
        hidden = [Path(f"{file}{suffix}") for file in real for suffix in ("", *SIDE_FILES)]
        env = config.env
        if source.variable:
            path = f"{INSIDE}/{DATABASE}/{database.name}"
            env = env | {
                source.variable: _shaped_like(source.variable, self._variables.get(source.variable), path)
            }
        config = replace(config, hidden=(*config.hidden, *hidden), env=env)
        link = written if config.agent.image else str(usual)  # An image has files of its own.
        return self._private.added_to(config, DATABASE, {link: f"{DATABASE}/{database.name}"})

    def _with_server(self, config: SandboxConfig) -> SandboxConfig:
        database: PostgresDatabase = self._database  # type: ignore[assignment]
        source, address = self._source, database.address
        variable = source.variable or ("DATABASE_URL" if source.server else source.source[1:])
        self._variable = variable
        # The agent's driver is the one that its own variable names.
        own = self._variables.get(variable, "").partition("://")[0]
        scheme = own if own.startswith("postgres") else address.scheme
        query = f"?{address.agent_query}" if address.agent_query else ""
        added = {
            variable: f"{scheme}://agent{{secret}}:placeholder@{{host}}:{{port}}/trial{query}",
            "PGHOST": "{host}",
            "PGPORT": "{port}",
            "PGUSER": "agent{secret}",
        }
        # The suite's `env` may hold the real URL.
        blanked = {
            name: "" for name in (variable, (source.server or source.source)[1:]) if name in config.env
        }
        env = config.env | blanked | {"PGDATABASE": "trial", "PGPASSWORD": "placeholder"}
        env |= {
            "PGSSLMODE": "disable"
        }  # On loopback it only costs time. An agent that insists still gets it.
        return replace(config, env=env, gateway_variables=config.gateway_variables | added)

    def _error(self, message: str) -> InputError:
        return InputError(Problem(message, self._suite.source.path or None))


async def checked_rest(suite: Suite) -> Suite:
    """Check the cases against a SQLite database, and return the suite as its world's other tables see it."""
    async with AsyncExitStack() as stack:
        stack.push_async_callback((private := PrivateRoot()).close)
        stack.push_async_callback((databases := TrialDatabases(suite, {}, private)).close)
        return databases.rest


def _proxy_for(copy: Copy, slot: Slot, listener: SlotListener, *, keeps_rows: bool) -> "Proxy":
    from seatrial.world.database.postgres import Clone
    from seatrial.world.database.postgres_proxy import Proxy

    assert isinstance(copy, Clone)
    return Proxy(copy.login, slot.prefix[1:], listener.fail, listener.tls_context, keeps_rows=keeps_rows)


def _not_run(error: PlatformError) -> Trace:
    text = str(error)
    return Trace(ending="platform", detail=f"{text[:1].upper()}{text[1:].rstrip('.')}.")


def _shaped_like(variable: str, value: str | None, path: str) -> str:
    """Write `path` in the form that the variable has outside a trial, or else that its name suggests."""
    if value is None:
        return f"sqlite:///{path}" if variable.upper().endswith(("URL", "URI")) else path
    address, mark, query = value.partition("?")
    if address.startswith("file:"):
        return f"file:{path}{mark}{query}"
    if address.startswith("sqlite") and "://" in address:
        return f"{address.partition('://')[0]}:///{path}{mark}{query}"
    return f"sqlite:///{path}" if "://" in address else path


def _fetched(log: Path) -> str | None:
    """Read what a Python agent's `sqlite3` logged. None if it logged nothing, or not all."""
    with suppress(OSError), open(os.open(log, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and 0 < status.st_size < MAX_FETCHED:
            return file.read().decode(errors="replace")
    return None
