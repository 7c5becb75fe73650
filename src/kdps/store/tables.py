"""Results as Arrow tables."""

from collections.abc import Sequence
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kdps.store.records import RESULT_COLUMNS, Result

_SCALARS = {int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def _arrow_type(hint: Any) -> pa.DataType:
    """Every Arrow type allows null."""
    if get_origin(hint) is UnionType:
        return _arrow_type(get_args(hint)[0])
    if get_origin(hint) is list:
        return pa.list_(_arrow_type(get_args(hint)[0]))
    if is_typeddict(hint):
        return pa.struct([(name, _arrow_type(inner)) for name, inner in get_type_hints(hint).items()])
    return _SCALARS.get(hint, pa.string())


RESULT_SCHEMA = pa.schema([(name, _arrow_type(hint)) for name, hint in get_type_hints(Result).items()])


def results_table(results: Sequence[Result], embeddings: Sequence[NDArray[np.float32] | None]) -> pa.Table:
    columns = {name: [getattr(result, name) for result in results] for name in RESULT_COLUMNS}
    table = pa.table(columns, schema=RESULT_SCHEMA)
    return table.append_column("embedding", pa.array(embeddings, pa.list_(pa.float32())))
