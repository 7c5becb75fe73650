"""A stored run, for reading."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdps.store.manifest import Manifest
from kdps.store.parts import PROMPTS, list_parts, read_table
from kdps.store.records import RESULT_COLUMNS, Prompt, Result
from kdps.store.tables import prompts_from


class Run:
    """The results in a run folder. Iterating gives one record per measured prompt, in input order.

    A record is a dict with the columns of `kdps export`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = Manifest.read(path)
        self._parts = list_parts(path)

    def __len__(self) -> int:
        return len(self.results)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._record, self.results)

    def __getitem__(self, position: int) -> dict[str, Any]:
        return self._record(self.results[position])

    def __repr__(self) -> str:
        return f"<kdps.Run of {self.manifest.model}: {len(self):,} of {self.manifest.prompt_count:,} prompts>"

    @cached_property
    def prompts(self) -> list[Prompt]:
        return prompts_from(read_table(self.path / PROMPTS)) if self._parts else []

    @cached_property
    def results(self) -> list[Result]:
        latest = {
            row["index"]: Result(**row)
            for path in self._parts
            for row in read_table(path, RESULT_COLUMNS).to_pylist()
        }
        return [latest[index] for index in sorted(latest)]

    @property
    def columns(self) -> list[str]:
        """The keys of every record."""
        return [*self._own_columns, *self._input_columns.values()]

    def embeddings(self, indices: Sequence[int]) -> NDArray[np.float32]:
        """The last hidden state of each of these prompts, none of which may have failed."""
        latest: dict[int, NDArray[np.float32]] = {}
        for path in self._parts:
            table = read_table(path, ["index", "embedding"])
            latest.update(zip(table["index"].to_pylist(), table["embedding"].to_numpy(), strict=True))
        return np.stack([latest[index] for index in indices])

    @cached_property
    def _own_columns(self) -> list[str]:
        unused = "best_count" if self.manifest.settings.method == "exact" else "budget"
        return ["index", "prompt", *(name for name in RESULT_COLUMNS if name not in ("index", unused))]

    @cached_property
    def _input_columns(self) -> dict[str, str]:
        """The exported name of each input column: its own, unless one of ours has that."""
        names = dict.fromkeys(name for prompt in self.prompts for name in prompt.columns)
        ours = {"prompt", *RESULT_COLUMNS}
        taken, exported = ours | set(names), {}
        for name in names:
            new = name
            while name in ours and new in taken:
                new = f"input_{new}"
            taken.add(new)
            exported[name] = new
        return exported

    def _record(self, result: Result) -> dict[str, Any]:
        prompt = self.prompts[result.index]
        own = {n: prompt.text if n == "prompt" else getattr(result, n) for n in self._own_columns}
        return own | {new: prompt.columns.get(name) for name, new in self._input_columns.items()}
