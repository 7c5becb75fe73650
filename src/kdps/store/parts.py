"""The numbered Parquet files that hold a run's results. A later result for a prompt replaces an earlier one."""

from collections.abc import Collection, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kdps.errors import KdpsError, first_line
from kdps.store.files import replacing

PROMPTS = "prompts.parquet"
COORDINATES = "coordinates.parquet"
RESULTS = "results"


def list_parts(folder: Path) -> list[Path]:
    return sorted((folder / RESULTS).glob("[0-9]" * 8 + ".parquet"))


def part_path(folder: Path, number: int) -> Path:
    return folder / RESULTS / f"{number:08}.parquet"


def read_table(
    path: Path, columns: Sequence[str] | None = None, *, without: Collection[str] = ()
) -> pa.Table:
    """The given `columns` of a Parquet file, which must have them, or else all but those named `without`."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            names = file.schema_arrow.names
            lacking = set(columns or ()) - set(names)
            if lacking:
                raise OSError(f"it has no column {min(lacking)}")
            return file.read(columns or [name for name in names if name not in without])
    except (OSError, pa.ArrowException) as error:
        raise KdpsError(
            f"{path} can't be read ({first_line(error)}). Run the same `kdps measure` again to replace it."
        ) from error


def write_table(path: Path, table: pa.Table) -> None:
    with replacing(path) as file:
        pq.write_table(table, file, write_page_checksum=True)
