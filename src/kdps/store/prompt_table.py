"""A run's prompts, held as they are stored. A Python object for each would take several times their text."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import overload

import pyarrow as pa
import pyarrow.compute as pc

from kdps.store.records import Prompt

SCHEMA = pa.schema([(name, pa.large_string()) for name in ("prompt", "messages", "columns", "request")])
CHUNK = 4096


class PromptTable(Sequence[Prompt]):
    """Prompts in an Arrow table. The input's columns are JSON, because their types may differ from row to row."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table.select(SCHEMA.names)

    @staticmethod
    def of(prompts: Iterable[Prompt]) -> "PromptTable":
        if isinstance(prompts, PromptTable):
            return prompts
        rows = map(_row, prompts)
        batches = []
        while chunk := list(islice(rows, CHUNK)):
            batches.append(pa.record_batch(list(zip(*chunk, strict=True)), SCHEMA))
        return PromptTable(pa.Table.from_batches(batches, SCHEMA))

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Prompt]:
        for batch in self.table.to_batches(CHUNK):
            yield from map(_prompt, *batch.to_pydict().values())

    @overload
    def __getitem__(self, at: int) -> Prompt: ...

    @overload
    def __getitem__(self, at: slice) -> "PromptTable": ...

    def __getitem__(self, at: int | slice) -> "Prompt | PromptTable":
        if isinstance(at, slice):
            return PromptTable(self.table[at])
        return _prompt(*(column[at].as_py() for column in self.table.columns))

    @property
    def texts(self) -> list[str]:
        return list(self.table["prompt"].to_pylist())

    def whole_texts(self) -> pa.ChunkedArray:
        """All that a model reads of each prompt, in about its order: any tools, and then the turns or the text."""
        nothing = pa.scalar("", pa.large_string())
        turns = pc.coalesce(self.table["messages"], self.table["prompt"])
        return pc.binary_join_element_wise(self.table["request"].fill_null(nothing), turns, nothing)

    def take(self, indices: Sequence[int]) -> list[Prompt]:
        return list(PromptTable(self.table.take(pa.array(indices, pa.int64()))))

    @cached_property
    def column_names(self) -> list[str]:
        """The names of the input's other columns, in the order that they first occur."""
        return list(dict.fromkeys(name for prompt in self for name in prompt.columns))


def _row(prompt: Prompt) -> tuple[str, str | None, str, str | None]:
    messages = None if prompt.messages is None else _json(prompt.messages)
    return (
        prompt.text,
        messages,
        _json(dict(prompt.columns)),
        _json(prompt.request) if prompt.request else None,
    )


def _prompt(text: str, messages: str | None, columns: str, request: str | None) -> Prompt:
    turns = json.loads(messages) if messages else None
    return Prompt(text, turns, json.loads(columns), json.loads(request) if request else {})


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


_json = json.JSONEncoder(default=_plain, skipkeys=True).encode
