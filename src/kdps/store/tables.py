"""Prompts and results as Arrow tables."""

import json
from collections.abc import Sequence
from typing import Any, get_type_hints

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kdps.store.records import RESULT_COLUMNS, Prompt, Result

_TYPES = {
    int: pa.int64(),
    int | None: pa.int64(),
    float | None: pa.float64(),
    bool | None: pa.bool_(),
    list[int] | None: pa.list_(pa.int64()),
}
RESULT_SCHEMA = pa.schema([(n, _TYPES.get(hint, pa.string())) for n, hint in get_type_hints(Result).items()])


def results_table(results: Sequence[Result], embeddings: Sequence[NDArray[np.float32] | None]) -> pa.Table:
    columns = {name: [getattr(result, name) for result in results] for name in RESULT_COLUMNS}
    table = pa.table(columns, schema=RESULT_SCHEMA)
    return table.append_column("embedding", pa.array(embeddings, pa.list_(pa.float32())))


def prompts_table(prompts: Sequence[Prompt]) -> pa.Table:
    """The input's columns are kept as JSON, because their types may differ from row to row."""
    columns = {
        "prompt": [prompt.text for prompt in prompts],
        "messages": [None if prompt.messages is None else _json(prompt.messages) for prompt in prompts],
        "columns": [_json(dict(prompt.columns)) for prompt in prompts],
    }
    return pa.table({name: pa.array(values, pa.large_string()) for name, values in columns.items()})


def prompts_from(table: pa.Table) -> list[Prompt]:
    return [
        Prompt(row["prompt"], row["messages"] and json.loads(row["messages"]), json.loads(row["columns"]))
        for row in table.to_pylist()
    ]


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda other: other.tolist() if hasattr(other, "tolist") else str(other))
