"""Run SQL over a team's exported metrics on the ClickHouse engine."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from seatrial.core.base import Json, as_text
from seatrial.core.errors import InputError, install_hint
from seatrial.interop.analytics import metrics
from seatrial.store.store import Store

if TYPE_CHECKING:
    from rich.console import Console


MAX_ROWS = 100_000
_MAX_PRINTED = 200

_SETTINGS = f"""
SET max_result_rows = {MAX_ROWS}, output_format_json_quote_64bit_integers = 0, session_timezone = 'UTC',
    join_use_nulls = 1, output_format_json_validate_utf8 = 1, schema_inference_mode = 'union'
"""
_NOISE = re.compile(r"^Code: \d+\. DB::Exception: | (Expected one of|In scope)\b.*", re.DOTALL)


class _Column(msgspec.Struct):
    name: str


class _Reply(msgspec.Struct):
    meta: list[_Column]
    data: list[list[Json]]


def query(store: Store, sql: str) -> tuple[list[str], list[list[Json]]]:
    """Return the column names and the rows.

    The SQL runs with this process's permissions, so never take it from a request.
    """
    if find_spec("chdb") is None:
        raise InputError(f"Queries need chdb. {install_hint('analytics')}")
    import chdb

    with (
        metrics.local_tables(store) as tables,
        tempfile.TemporaryDirectory() as scratch,
        closing(chdb.connect(":memory:")) as engine,
    ):
        # Through a link, since the engine reads a path as a pattern.
        (link := Path(scratch, "tables")).symlink_to(tables)
        engine.query(_SETTINGS)
        for table in metrics.TABLES:
            engine.query(f"CREATE OR REPLACE VIEW {table} AS SELECT * FROM file('{link}/{table}/*', Parquet)")
        try:
            reply = msgspec.json.decode(engine.query(sql, "JSONCompact").bytes(), type=_Reply)
        except RuntimeError as error:
            raise InputError(_explained(str(error))) from None
        except msgspec.DecodeError:
            raise InputError("Write one query that gives rows, with no FORMAT clause.") from None
    return [column.name for column in reply.meta], reply.data


def _explained(message: str) -> str:
    if "TOO_MANY_ROWS_OR_BYTES" in message:
        return f"The answer has over {MAX_ROWS:,} rows. Group them, or add a LIMIT."
    return (
        f"The query failed: {_NOISE.sub('', message.strip())[:500]}\n"
        'The tables are `runs` and `trials`. `seatrial query "DESCRIBE trials"` lists the columns.'
    )


def print_query(console: "Console", columns: Sequence[str], rows: Sequence[Sequence[Json]]) -> None:
    from seatrial.report.terminal import plain, print_more, table

    made = table()
    for place, name in enumerate(columns):
        numbers = any(isinstance(row[place], int | float) for row in rows[:_MAX_PRINTED])
        made.add_column(plain(name), justify="right" if numbers else "left", overflow="fold")
    for row in rows[:_MAX_PRINTED]:
        made.add_row(*(plain(_cell(value)) for value in row))
    console.print(made)
    print_more(console, len(rows) - _MAX_PRINTED)


def _cell(value: Json) -> str:
    return "-" if value is None else f"{value:.8g}" if isinstance(value, float) else as_text(value)
