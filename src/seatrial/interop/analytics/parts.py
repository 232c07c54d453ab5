"""The Parquet files. A run stays in the part that first took it, so writing it again cannot count it twice."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seatrial.interop.analytics import rows
from seatrial.store.artifacts import Artifacts

PART_ROWS = 100_000
"""A part takes new runs until it has so many rows, since changing it means writing all of it."""


class Parts:
    def __init__(self, artifacts: Artifacts, folder: str, runs_files: dict[int, Path]) -> None:
        self._artifacts, self._folder = artifacts, folder
        self._runs = {
            part: pq.read_table(file, columns=["run", "total"]) for part, file in runs_files.items()
        }
        self._written = {path for path, _ in artifacts.files(folder)}

    def put(self, stored: list[rows.Stored]) -> None:
        left = {each.run.id: each for each in stored}
        ids = pa.array(left, pa.string())
        for part, runs in list(self._runs.items()):
            if held := runs["run"].filter(pc.is_in(runs["run"], ids)).to_pylist():
                self._replace(part, [left.pop(id) for id in held])
        if left:
            self._replace(self._open_part(), left.values())

    def _open_part(self) -> int:
        last = max(self._runs, default=0)
        full = not last or len(self._runs[last]) + pc.sum(self._runs[last]["total"]).as_py() >= PART_ROWS
        return last + full

    def _replace(self, part: int, stored: Collection[rows.Stored]) -> None:
        new = rows.tables(list(stored))
        # The runs go first: they say where to look for trials, should this be cut short.
        for name in ("runs", "trials"):
            path, table = f"{self._folder}/{name}/{part:06}.parquet", new[name]
            if path in self._written:
                old = pq.read_table(pa.BufferReader(self._artifacts.read(path)))
                others = old.filter(pc.invert(pc.is_in(old["run"], new["runs"]["run"])))
                table = pa.concat_tables([others, table], promote_options="default")
            self._artifacts.write(path, as_parquet(table))
            self._written.add(path)
            if name == "runs":
                self._runs[part] = table.select(["run", "total"])


def as_parquet(table: Any) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue())
