"""Find the tool functions and scorers that would open the suite's real database, from outside the sandbox."""

import ast
import re
from functools import cache
from pathlib import Path

from seatrial.core.errors import InputError, Problem
from seatrial.core.suite import Suite
from seatrial.core.world import DatabaseSource
from seatrial.files.functions import is_object, object_at, shown_name
from seatrial.files.text import read_bytes
from seatrial.suites.imports import Imports, parse_source

_DRIVERS = (
    "sqlite3 aiosqlite apsw psycopg psycopg2 psycopg_pool asyncpg pg8000 sqlalchemy sqlmodel peewee django"
)
_IMPORTS_A_DRIVER = re.compile(rf"(?m)^\s*(?:from|import)\s[^#\n]*\b(?:{'|'.join(_DRIVERS.split())})\b")
_RUNS_SQL = re.compile(r"""\.(?:execute|query|scalars?|read_sql\w*)\(|["']\s*(?i:select)\s.*\b(?i:from)\b""")


def check_tool_functions(suite: Suite, database: DatabaseSource) -> None:
    """Look for a driver and for the database's name in each function's file, and in those that it imports."""
    names_it = _name_of(database)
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


def scorers_that_query(suite: Suite, database: DatabaseSource) -> set[str]:
    """Name the scorers whose module reaches the database, and whose own code runs SQL and ignores `trace.world`."""
    names_it, imports = _name_of(database), Imports(Path(suite.source.folder), None)
    reached = cache(lambda module: _code_of(module, imports))
    found = set()
    for function in {scorer.function for case in suite.cases for scorer in case.scorers}:
        code = reached(function if is_object(function) else function.rpartition(":")[0])
        if _IMPORTS_A_DRIVER.search(code) and names_it.search(code):
            own = code if is_object(function) else _definition_of(function, imports)
            if _RUNS_SQL.search(own) and ".world" not in own:
                found.add(function)
    return found


def _definition_of(function: str, imports: Imports) -> str:
    """Return the source of `module:name`, and of the module's functions that it names."""
    module, _, name = function.rpartition(":")
    body = [each for file in imports.files_of(module)[-1:] for each in parse_source(read_bytes(file)).body]
    defined = {each.name: each for each in body if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)}
    used = [defined.pop(name)] if name in defined else []
    for definition in used:
        names = (each.id for each in ast.walk(definition) if isinstance(each, ast.Name))
        used += (defined.pop(each) for each in names if each in defined)
    return "\n".join(map(ast.unparse, used))


def _name_of(database: DatabaseSource) -> re.Pattern[str]:
    names = [database.variable, database.server, database.path, database.source]
    words = {Path(name.removeprefix("$")).name for name in names if name}
    if database.server and not database.variable:
        words.add("DATABASE_URL")
    return re.compile(rf"""["'/]({"|".join(map(re.escape, sorted(words)))})["'?]""")


def _code_of(module: str, imports: Imports) -> str:
    """Return the source to search. For a Python object, its imports and texts are written out as source."""
    modules, lines = {module}, []
    if is_object(module):
        from seatrial.suites.function_digests import reach_of

        _, modules, texts = reach_of(object_at(module))
        lines = [*(f"import {name}" for name in modules), *map(repr, texts)]
    files = (file for name in sorted(modules) for file in imports.reached_from(name, by_name=True))
    return "\n".join([*lines, *(read_bytes(file).decode(errors="replace") for file in files)])
