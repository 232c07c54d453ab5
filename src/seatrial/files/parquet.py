"""Parquet files, through pyarrow, which the `analytics` extra installs."""

import importlib.util
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from seatrial.core.base import batched
from seatrial.core.errors import InputError, install_hint
from seatrial.files.tables import Row
from seatrial.files.text import check_size, input_error, read_bytes

_ROWS_AT_ONCE = 10_000


def read_parquet(path: Path) -> Iterator[Row]:
    """A row's line is its number, from 1. Nulls are left out, as a table's empty cells are."""
    _require_pyarrow()
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(read_bytes(path)))
        number = unpacked = 0
        for batch in file.iter_batches(_ROWS_AT_ONCE // 10):
            unpacked += batch.nbytes
            check_size(path, unpacked)
            for values in batch.to_pylist():
                number += 1
                yield Row(number, {name: value for name, value in values.items() if value is not None})
    except (pyarrow.ArrowException, OSError) as error:
        raise input_error(
            path, None, f"This is not a whole Parquet file ({error}). Write it again."
        ) from None


def write_parquet(file: BinaryIO, columns: Mapping[str, type], rows: Iterable[dict[str, Any]]) -> None:
    """A column of type `list` holds lists of text."""
    _require_pyarrow()
    import pyarrow
    import pyarrow.parquet

    text = pyarrow.string()
    types = {str: text, int: pyarrow.int64(), float: pyarrow.float64(), list: pyarrow.list_(text)}
    schema = pyarrow.schema([(name, types[kind]) for name, kind in columns.items()])
    with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in batched(rows, _ROWS_AT_ONCE):
            writer.write_table(pyarrow.Table.from_pylist(batch, schema))


def _require_pyarrow() -> None:
    if importlib.util.find_spec("pyarrow") is None:
        raise InputError(f"Parquet needs pyarrow. {install_hint('analytics')}")
