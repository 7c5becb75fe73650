"""A stored run, for reading."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kdps.analysis.runs.columns import Columns, Levels
from kdps.analysis.runs.notebook import summary_html
from kdps.errors import KdpsError
from kdps.store.manifest import Manifest
from kdps.store.parts import COORDINATES, PROMPTS, list_parts, read_table, write_table
from kdps.store.prompt_table import SCHEMA, PromptTable
from kdps.store.records import RESULT_COLUMNS, Result

WINDOW = 8192  # Results that a scan holds at a time.
_LOCATION = np.dtype([("index", np.int64), ("part", np.int32), ("row", np.int32), ("failed", np.bool_)])


class Run:
    """The results in a run folder. Iterating gives one record per measured prompt, in input order.

    A record is a dict with the columns of `kdps export`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = Manifest.read(path)
        self._parts = list_parts(path)
        self._plain_columns: Columns | None = None

    def __len__(self) -> int:
        return len(self._latest)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._columns.record, self.scan())

    def __getitem__(self, position: int) -> dict[str, Any]:
        return self._columns.record(self.results[position])

    def __repr__(self) -> str:
        return f"<kdps.Run of {self.manifest.model}: {len(self):,} of {self.manifest.prompt_count:,} prompts>"

    def _repr_html_(self) -> str:
        return summary_html(self.manifest, self.prompts, self.results)

    def to_pandas(self) -> Any:
        """The records as a data frame."""
        import pandas

        return pandas.DataFrame(list(self), columns=self._columns.names)

    @cached_property
    def prompts(self) -> PromptTable:
        return (
            PromptTable(read_table(self.path / PROMPTS, SCHEMA.names)) if self._parts else PromptTable.of([])
        )

    @cached_property
    def results(self) -> list[Result]:
        return list(self.scan())

    def scan(self) -> Iterator[Result]:
        """The same as `results`, without holding them all."""
        for start in range(0, len(self), WINDOW):
            window = self._latest[start : start + WINDOW]
            rows = []
            for part in np.unique(window["part"]):
                table = read_table(self._parts[part], RESULT_COLUMNS)
                rows += table.take(window["row"][window["part"] == part]).to_pylist()
            yield from (Result(**row) for row in sorted(rows, key=lambda row: row["index"]))

    @cached_property
    def _latest(self) -> NDArray[Any]:
        """Where each measured prompt's latest result is."""
        found = [np.empty(0, _LOCATION)]
        for part, path in enumerate(self._parts):
            table = read_table(path, ["index", "status"])
            found.append(located := np.empty(len(table), _LOCATION))
            located["index"], located["part"], located["row"] = table["index"], part, range(len(table))
            located["failed"] = table["status"].to_numpy() == "error"
        newest_first = np.concatenate(found)[::-1]
        return newest_first[np.unique(newest_first["index"], return_index=True)[1]]

    @property
    def failures(self) -> int:
        return int(self._latest["failed"].sum())

    def embeddings(self, indices: Sequence[int]) -> NDArray[np.float32]:
        """The last hidden state of each of these prompts, none of which may have failed."""
        latest: dict[int, NDArray[np.float32]] = {}
        for path in self._parts:
            table = read_table(path, ["index", "embedding"])
            latest.update(zip(table["index"].to_pylist(), table["embedding"].to_numpy(), strict=True))
        return np.stack([latest[index] for index in indices])

    @property
    def _columns(self) -> Columns:
        if self._plain_columns is None:
            self._plain_columns = self.columns(Levels())
        return self._plain_columns

    def columns(self, levels: Levels) -> Columns:
        """What `kdps export` writes at these levels."""
        return Columns(self.manifest, self.prompts, self.coordinates(), levels)

    def placed(self) -> list[int]:
        """The prompts that have a place on a map."""
        indices: list[int] = self._latest["index"][~self._latest["failed"]].tolist()
        return indices

    def coordinates(self, projection: str | None = None) -> dict[int, tuple[float, float]]:
        """Each prompt's place on the latest map, or nothing if that showed other prompts or another projection."""
        try:
            rows = read_table(self.path / COORDINATES).to_pylist()
        except KdpsError:
            return {}
        places = {
            row["index"]: (row["x"], row["y"]) for row in rows if projection in (None, row["projection"])
        }
        return places if list(places) == self.placed() else {}

    def save_coordinates(self, points: NDArray[np.float64], projection: str) -> None:
        """They are only a cache, so a folder that can't be written to is no error."""
        columns = {"index": self.placed(), "x": points[:, 0], "y": points[:, 1]}
        with suppress(KdpsError):
            write_table(
                self.path / COORDINATES, pa.table(columns | {"projection": [projection] * len(points)})
            )
        self._plain_columns = None
