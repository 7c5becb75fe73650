"""Writes records as Parquet a batch at a time. A first pass over them finds the types that aren't known."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

BATCH = 4096


def write_parquet(
    names: Sequence[str], rows: Callable[[], Iterable[Mapping[str, object]]], known: pa.Schema, file: BinaryIO
) -> None:
    """A column whose values have no common type becomes their JSON texts."""
    types = dict(zip(known.names, known.types, strict=True))
    unknown = [name for name in names if name not in types]
    if unknown:
        types |= _common_types(unknown, rows())
    schema = pa.schema([(name, pa.string() if types[name] is None else types[name]) for name in names])
    with pq.ParquetWriter(file, schema) as writer:
        for batch in _batches(names, rows()):
            columns = {
                name: _as_json(values) if types[name] is None else values for name, values in batch.items()
            }
            writer.write_table(pa.table(columns, schema))


def _batches(names: Sequence[str], rows: Iterable[Mapping[str, object]]) -> Iterator[dict[str, list[object]]]:
    remaining = iter(rows)
    while batch := list(islice(remaining, BATCH)):
        yield {name: [row[name] for row in batch] for name in names}


def _common_types(
    names: Sequence[str], rows: Iterable[Mapping[str, object]]
) -> dict[str, pa.DataType | None]:
    types: dict[str, pa.DataType | None] = dict.fromkeys(names, pa.null())
    widest = dict.fromkeys(names, 0)  # Of the whole numbers, which a float may not hold.
    for batch in _batches(names, rows):
        for name, values in batch.items():
            widest[name] = max([widest[name], *(abs(value) for value in values if isinstance(value, int))])
            types[name] = None if types[name] is None else _joined(types[name], values)
    return {
        name: kind if kind is not None and _can_write(kind, widest[name]) else None
        for name, kind in types.items()
    }


def _joined(kind: pa.DataType, values: list[object]) -> pa.DataType | None:
    try:
        schemas = [pa.schema([("column", each)]) for each in (kind, pa.array(values).type)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pa.ArrowException, OverflowError):
        return None


def _can_write(kind: pa.DataType, widest: int) -> bool:
    try:
        pq.write_table(
            pa.table({"column": pa.array([], kind)}), io.BytesIO()
        )  # Parquet has fewer types than Arrow.
    except pa.ArrowException:
        return False
    return not (pa.types.is_floating(kind) and widest > 2**53)


def _as_json(values: list[object]) -> list[str | None]:
    return [None if value is None else json.dumps(value, ensure_ascii=False) for value in values]
