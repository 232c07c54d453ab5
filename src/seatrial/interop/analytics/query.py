"""SQL over a team's exported metrics, on the ClickHouse engine."""

import re
import tempfile
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import msgspec

from seatrial.core.base import Json
from seatrial.core.errors import InputError, install_hint
from seatrial.interop.analytics import metrics
from seatrial.store.store import Store

MOST_ROWS = 100_000

_SETTINGS = f"""
SET max_result_rows = {MOST_ROWS}, output_format_json_quote_64bit_integers = 0, session_timezone = 'UTC',
    join_use_nulls = 1, output_format_json_validate_utf8 = 1
"""
_NOISE = re.compile(r"^Code: \d+\. DB::Exception: | (Expected one of|In scope)\b.*", re.DOTALL)


class _Column(msgspec.Struct):
    name: str


class _Reply(msgspec.Struct):
    meta: list[_Column]
    data: list[list[Json]]


def query(store: Store, sql: str) -> tuple[list[str], list[list[Json]]]:
    """The names of the columns, and the rows. The SQL has this process's rights: never take it from a request."""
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
        return f"The answer has over {MOST_ROWS:,} rows. Group them, or add a LIMIT."
    return (
        f"The query failed: {_NOISE.sub('', message.strip())[:500]}\n"
        'The tables are `runs` and `trials`. `seatrial query "DESCRIBE trials"` lists the columns.'
    )
