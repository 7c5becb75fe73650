"""A run's records as JSON Lines, CSV or Parquet."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from kdps.analysis.runs.columns import Levels
from kdps.errors import KdpsError
from kdps.store.files import disk_errors, replacing
from kdps.store.manifest import MANIFEST
from kdps.store.parts import COORDINATES, PROMPTS, RESULTS
from kdps.store.reader import Run
from kdps.store.tables import RESULT_SCHEMA

Records: TypeAlias = Iterable[dict[str, Any]]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_RAW_CONTROL = re.compile(
    "[\x7f-\x9f\u2028\u2029]"
)  # JSON allows these raw; terminals and readers act on them.
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


def _write_jsonl(names: list[str], records: Records, file: BinaryIO) -> None:
    for record in records:
        line = json.dumps(_finite(record), ensure_ascii=False)
        file.write(_RAW_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", line).encode() + b"\n")


def _write_csv(names: list[str], records: Records, file: BinaryIO) -> None:
    text = io.TextIOWrapper(file, encoding="utf-8", newline="")
    writer = csv.writer(text)
    writer.writerow(map(_cell, names))
    writer.writerows(map(_cell, record.values()) for record in records)
    text.detach()


def _write_parquet(names: list[str], records: Records, file: BinaryIO) -> None:
    records = list(records)
    pq.write_table(pa.table({name: _column(name, [r[name] for r in records]) for name in names}), file)


WRITERS: dict[str, Callable[[list[str], Records, BinaryIO], None]] = {
    "jsonl": _write_jsonl,
    "csv": _write_csv,
    "parquet": _write_parquet,
}


def export_to_file(run: Run, levels: Levels, format: str, path: Path) -> None:
    target = path.resolve()
    folder = target.parent.parent if target.parent.name == RESULTS else target.parent
    if (folder / MANIFEST).exists() and (
        folder != target.parent or target.name in (MANIFEST, PROMPTS, COORDINATES)
    ):
        raise KdpsError(f"{path} is part of a run. Choose another --out.")
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced by a file.
        with disk_errors(path), path.open("wb") as file:
            _write(run, levels, format, file)
    else:
        with replacing(target) as file:
            _write(run, levels, format, file)


def export_to_stream(run: Run, levels: Levels, format: str, stream: TextIO) -> None:
    binary = getattr(stream, "buffer", None)  # A notebook's output has none.
    if format == "parquet" and (binary is None or stream.isatty()):
        raise KdpsError("Parquet is not text. Give --out, or send the output to a file.")
    stream.flush()
    file = binary or io.BytesIO()
    with disk_errors("the output"):
        _write(run, levels, format, file)
        if binary is None:
            stream.write(file.getvalue().decode())
        stream.flush()


def write_csv(path: Path, records: list[dict[str, Any]]) -> None:
    with replacing(path) as file:
        _write_csv(list(records[0]), records, file)


def _write(run: Run, levels: Levels, format: str, file: BinaryIO) -> None:
    columns = run.columns(levels)
    WRITERS[format](columns.names, map(columns.record, run.scan()), file)


def _finite(value: Any) -> Any:
    """JSON has no NaN, which an input column may hold."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value


def _column(name: str, values: list[Any]) -> pa.Array:
    """An input column whose values have no common type becomes JSON text."""
    if name in RESULT_SCHEMA.names and all(value is None for value in values):
        return pa.array(values, RESULT_SCHEMA.field(name).type)
    try:
        column = pa.array(values)
        pq.write_table(pa.table({name: column[:0]}), io.BytesIO())  # Parquet has fewer types than Arrow.
    except (pa.ArrowException, OverflowError):
        column = pa.array([None if v is None else json.dumps(v, ensure_ascii=False) for v in values])
    return column
