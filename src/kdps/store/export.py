"""Writes records as JSON Lines, CSV or Parquet."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

import pyarrow as pa

from kdps.errors import KdpsError
from kdps.store.files import disk_errors, replacing
from kdps.store.manifest import MANIFEST
from kdps.store.parquet_export import write_parquet
from kdps.store.parts import COORDINATES, PROMPTS, RESULTS


class Records(NamedTuple):
    """Rows with the same keys, `names`, which each call of `rows` goes through. The `schema` has the known types."""

    names: Sequence[str]
    rows: Callable[[], Iterable[Mapping[str, object]]]
    schema: pa.Schema = pa.schema([])


_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# JSON allows these raw, but terminals and readers act on them.
_RAW_CONTROL = re.compile("[\x7f-\x9f\u2028\u2029]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


def _write_jsonl(records: Records, file: BinaryIO) -> None:
    for record in records.rows():
        line = json.dumps(_finite(record), ensure_ascii=False)
        file.write(_RAW_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", line).encode() + b"\n")


def _write_csv(records: Records, file: BinaryIO) -> None:
    text = io.TextIOWrapper(file, encoding="utf-8", newline="")
    writer = csv.writer(text)
    writer.writerow(map(_cell, records.names))
    writer.writerows(map(_cell, record.values()) for record in records.rows())
    text.detach()


def _write_parquet(records: Records, file: BinaryIO) -> None:
    write_parquet(*records, file)


WRITERS: dict[str, Callable[[Records, BinaryIO], None]] = {
    "jsonl": _write_jsonl,
    "csv": _write_csv,
    "parquet": _write_parquet,
}


def export_to_file(records: Records, format: str, path: Path) -> None:
    target = path.resolve()
    folder = target.parent.parent if target.parent.name == RESULTS else target.parent
    if (folder / MANIFEST).exists() and (
        folder != target.parent or target.name in (MANIFEST, PROMPTS, COORDINATES)
    ):
        raise KdpsError(f"{path} is part of a run. Choose another --out.")
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced by a file.
        with disk_errors(path), path.open("wb") as file:
            WRITERS[format](records, file)
    else:
        with replacing(target) as file:
            WRITERS[format](records, file)


def export_to_stream(records: Records, format: str, stream: TextIO) -> None:
    binary = getattr(stream, "buffer", None)  # A notebook's output has none.
    if format == "parquet" and (binary is None or stream.isatty()):
        raise KdpsError("Parquet is not text. Give --out, or send the output to a file.")
    stream.flush()
    file = binary or io.BytesIO()
    with disk_errors("the output"):
        WRITERS[format](records, file)
        if binary is None:
            stream.write(file.getvalue().decode())
        stream.flush()


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    with replacing(path) as file:
        _write_csv(Records(list(rows[0]), lambda: rows), file)


def _finite(value: object) -> object:
    """The value with null for each NaN or infinity, which an input column may hold and JSON can't."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(value: object) -> object:
    """The value for a CSV cell. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value
