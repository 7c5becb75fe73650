"""Reads a run folder."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Generic

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kdps.errors import KdpsError
from kdps.store import old_runs
from kdps.store.manifest import Manifest
from kdps.store.parts import COORDINATES, PROMPTS, list_parts, read_table, write_table
from kdps.store.prompt_table import SCHEMA, PromptTable
from kdps.store.records import R
from kdps.store.tables import EMBEDDING, GRADED, results_in

WINDOW = 8192  # Results that a scan reads at a time,
AT_ONCE = 1024  # and turns into objects, which take far more memory.
WINDOW_OF_REPLIES = 64  # Results, each of which may have thousands.
_LOCATION = np.dtype([("index", np.int64), ("part", np.int32), ("row", np.int32), ("failed", np.bool_)])


class RunReader(Generic[R]):
    """The prompts of a run, and the latest result and embedding of each one that was measured."""

    def __init__(self, path: Path, manifest: Manifest, result_type: type[R]) -> None:
        self.path = path
        self.manifest = manifest
        self._result_type = result_type
        self._parts = list_parts(path)

    def __len__(self) -> int:
        return len(self._latest)

    @cached_property
    def prompts(self) -> PromptTable:
        return prompts_in(self.path) if self._parts else PromptTable.of([])

    @cached_property
    def results(self) -> list[R]:
        return list(self.scan())

    def scan(self, without: Collection[str] = (), *, with_replies: bool = False) -> Iterator[R]:
        """The same as `results`, without holding them all. The fields that it is to do `without` are not read."""
        unread = [EMBEDDING, *without] if with_replies else [EMBEDDING, GRADED, *without]
        size = WINDOW_OF_REPLIES if with_replies else WINDOW
        tables: dict[int, pa.Table] = {}
        for start in range(0, len(self), size):
            window = self._latest[start : start + size]
            tables = {
                part: tables[part] if part in tables else read_table(self._parts[part], without=unread)
                for part in np.unique(window["part"])
            }
            for some in np.array_split(window, -(-len(window) // AT_ONCE)):
                results: list[R] = []
                for part in np.unique(some["part"]):
                    rows = some["row"][some["part"] == part]
                    results += results_in(tables[part].take(rows), self._result_type, self.path)
                yield from sorted(results, key=lambda result: result.index)

    @cached_property
    def _latest(self) -> NDArray[np.void]:
        """Where each measured prompt's latest result is."""
        found = [np.empty(0, _LOCATION)]
        for part, path in enumerate(self._parts):
            table = read_table(path, ["index", "status"])
            located = np.empty(len(table), _LOCATION)
            found.append(located)
            located["index"] = table["index"]
            located["part"] = part
            located["row"] = range(len(table))
            located["failed"] = table["status"].to_numpy() == "error"
        newest_first = np.concatenate(found)[::-1]
        return newest_first[np.unique(newest_first["index"], return_index=True)[1]]

    @property
    def failures(self) -> int:
        return int(self._latest["failed"].sum())

    def embeddings(self, indices: Sequence[int]) -> NDArray[np.float32]:
        """The last hidden state of each of these prompts, none of which may have failed."""
        wanted = self._latest[self._latest["index"].searchsorted(indices)]
        found = np.empty((len(wanted), 0), dtype=np.float32)
        for part in np.unique(wanted["part"]):
            places = np.flatnonzero(wanted["part"] == part)
            lists = read_table(self._parts[part], [EMBEDDING])[EMBEDDING].take(wanted["row"][places])
            if lists.null_count:
                raise KdpsError(f"{self.path} lacks some prompts' hidden states. Give --embed-model.")
            states = lists.combine_chunks().flatten().to_numpy().reshape(len(places), -1)
            if not found.size:
                found = np.empty((len(wanted), states.shape[1]), dtype=np.float32)
            found[places] = states
        return found

    def placed(self) -> list[int]:
        """The prompts that have a place on a map."""
        indices: list[int] = self._latest["index"][~self._latest["failed"]].tolist()
        return indices

    def coordinates(self, projection: str | None = None) -> dict[int, tuple[float, float]]:
        """Each prompt's place on the latest map, or nothing if that showed other prompts or another projection."""
        try:
            table = read_table(self.path / COORDINATES, ["index", "x", "y", "projection"])
        except KdpsError:
            return {}
        index, x, y = (table[name].to_pylist() for name in ("index", "x", "y"))
        fits = index == self.placed() and projection in (None, *table["projection"].unique().to_pylist())
        return dict(zip(index, zip(x, y, strict=True), strict=True)) if fits else {}

    def save_coordinates(self, points: NDArray[np.float64], projection: str) -> None:
        """Cache the prompts' places on a map. A folder that can't be written to is no error."""
        x, y = (pa.array(each, mask=np.isnan(each)) for each in points.T)
        columns = {"index": self.placed(), "x": x, "y": y}
        with suppress(KdpsError):
            write_table(
                self.path / COORDINATES, pa.table(columns | {"projection": [projection] * len(points)})
            )


def prompts_in(folder: Path) -> PromptTable:
    table = old_runs.with_requests(read_table(folder / PROMPTS))
    if not set(SCHEMA.names) <= set(table.column_names):
        raise KdpsError(
            f"{folder / PROMPTS} can't be read (it lacks a column). Run the same command again to replace it."
        )
    return PromptTable(table)
