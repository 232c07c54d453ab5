"""Refuse a tool function that would open the suite's real database, since it runs outside the sandbox."""

import re
from pathlib import Path

from seatrial.core.errors import InputError, Problem
from seatrial.core.suite import Suite
from seatrial.core.world import DatabaseSource
from seatrial.files.functions import is_object, object_at, shown_name
from seatrial.files.text import read_bytes
from seatrial.suites.imports import Imports

_DRIVERS = (
    "sqlite3 aiosqlite apsw psycopg psycopg2 psycopg_pool asyncpg pg8000 sqlalchemy sqlmodel peewee django"
)
_IMPORTS_A_DRIVER = re.compile(rf"(?m)^\s*(?:from|import)\s[^#\n]*\b(?:{'|'.join(_DRIVERS.split())})\b")


def check_tool_functions(suite: Suite, database: DatabaseSource) -> None:
    """Look for a driver and for the database's name in each function's file, and in those that it imports."""
    names = [database.variable, database.server, database.path, database.source]
    words = {Path(name.removeprefix("$")).name for name in names if name}
    if database.server and not database.variable:
        words.add("DATABASE_URL")
    names_it = re.compile(rf"""["'/]({"|".join(map(re.escape, sorted(words)))})["'?]""")
    imports = Imports(Path(suite.source.folder), None)
    by_module = {
        tool.function if is_object(tool.function) else tool.function.rpartition(":")[0]: name
        for tools in (suite.tools, *(case.tools for case in suite.cases))
        for name, tool in tools.items()
        if tool.function and not tool.safe_to_call
    }
    for module, name in by_module.items():
        code = _code_of(module, imports)
        if _IMPORTS_A_DRIVER.search(code) and (found := names_it.search(code)):
            message = (
                f"The tool {name!r} runs outside the sandbox, and {shown_name(module)} or a module that it "
                f"imports names {found[1]}, so it could write to the real database. Let the agent run that SQL "
                "itself, or move the mock to a file that does not reach the database."
            )
            raise InputError(Problem(message, suite.source.path or None))


def _code_of(module: str, imports: Imports) -> str:
    """Return the source to search. For a Python object, its imports and texts are written out as source."""
    modules, lines = {module}, []
    if is_object(module):
        from seatrial.suites.function_digests import reach_of

        _, modules, texts = reach_of(object_at(module))
        lines = [*(f"import {name}" for name in modules), *map(repr, texts)]
    files = (file for name in sorted(modules) for file in imports.reached_from(name, by_name=True))
    return "\n".join([*lines, *(read_bytes(file).decode(errors="replace") for file in files)])
