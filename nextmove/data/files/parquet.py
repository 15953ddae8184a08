"""Parquet and Arrow tables as records. `datasets` saves its folders in Arrow."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from nextmove.conversation.json_values import parse_json
from nextmove.data.files.records import MOST_BYTES, Record, check_expansion, too_large
from nextmove.errors import NextmoveError, first_line

ROWS = 16  # in memory at once


def parquet_records(path: Path) -> Iterator[Record]:
    def batches() -> Iterator[Any]:
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            for group in map(file.metadata.row_group, range(file.num_row_groups)):
                check_expansion(path.stat().st_size, group.total_byte_size, path)
            yield from file.iter_batches(ROWS, use_threads=False)

    return table_records(batches(), path)


def arrow_records(path: Path) -> Iterator[Record]:
    def batches() -> Iterator[Any]:
        with pa.memory_map(str(path)) as file:
            for batch in pa.ipc.open_stream(file):
                check_expansion(file.size(), batch.nbytes, path)
                yield from (batch.slice(start, ROWS) for start in range(0, len(batch), ROWS))

    return table_records(batches(), path)


def table_records(batches: Iterable[Any], path: Path) -> Iterator[Record]:
    number = 0
    try:
        for batch in batches:
            if (size := batch.nbytes // max(len(batch), 1)) * len(batch) > MOST_BYTES:
                for row in range(len(batch)):
                    if batch.slice(row, 1).nbytes > MOST_BYTES:
                        raise too_large(f"{path}, row {number + row + 1}")
            kind = pa.struct(batch.schema)
            for row in batch.to_pylist():
                yield Record(_plain(row, kind), path, 0, number + 1, size=size)
                number += 1
    except (pa.ArrowException, OSError, ValueError, OverflowError, RecursionError) as error:
        raise NextmoveError(
            f"{path}, row {number + 1}: the table is damaged ({first_line(error)}). Copy or export it again."
        ) from None


def _plain(value: Any, kind: Any) -> Any:
    """As JSON would give it. A table pads each object with the keys of all the others, so nulls are left out."""
    if isinstance(value, str):
        return parse_json(value) if isinstance(kind, pa.JsonType) else value
    if isinstance(kind, pa.MapType) and value is not None:
        return {str(key): _plain(each, kind.item_type) for key, each in value}
    if isinstance(value, dict):
        return {key: _plain(each, kind.field(key).type) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_plain(each, getattr(kind, "value_type", None)) for each in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if value is None or isinstance(value, int | float) else str(value)
