"""Parquet files."""

import pyarrow as pa
import pyarrow.parquet as pq

from kdps.errors import KdpsError, first_line
from kdps.prompts.files.headers import column_names
from kdps.prompts.limits import check_size
from kdps.prompts.rows import Rows

BATCH = 128  # Rows. A long value may be stored once for all of them.


def parquet_rows(data: bytes, name: str) -> Rows:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        check_size(
            sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups)), name
        )
        column_names(file.schema_arrow.names, name)
        rows = (row for batch in file.iter_batches(BATCH) for row in batch.to_pylist())
        yield from ((f"{name}, row {number}", row) for number, row in enumerate(rows, 1))
    except (OSError, ValueError, OverflowError, pa.ArrowException) as error:
        raise KdpsError(
            f"{name} can't be read as Parquet ({first_line(error)[:160]}). Copy or write it again."
        ) from error
