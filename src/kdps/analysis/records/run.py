"""The `Run` that the public functions return."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from kdps.analysis.records.columns import Columns
from kdps.analysis.records.notebook import summary_html
from kdps.analysis.records.record import Record
from kdps.escaping import out_of
from kdps.questions.registry import question_of
from kdps.settings.reading import Thresholds
from kdps.store.export import Records
from kdps.store.manifest import Manifest
from kdps.store.reader import RunReader
from kdps.store.records import R, Result

if TYPE_CHECKING:
    import pandas


class Run(RunReader[Result]):
    """The results in a run folder. Iterating gives one record per measured prompt, in input order.

    A record is a dict with the columns of `kdps export`.
    """

    def __init__(self, path: Path) -> None:
        manifest = Manifest.read(path)
        self.question = question_of(manifest)
        super().__init__(path, manifest, self.question.result_type)

    def __iter__(self) -> Iterator[Record]:
        return map(self._columns.record, self.scan())

    def __getitem__(self, position: int) -> Record:
        return self._columns.record(self.results[position])

    def __repr__(self) -> str:
        return f"<kdps.Run of {self.manifest.model}: {out_of(len(self), self.manifest.prompt_count)}>"

    def _repr_html_(self) -> str:
        return summary_html(self.question, self.prompts, self.results)

    def to_pandas(self) -> "pandas.DataFrame":
        """The records as a data frame."""
        import pandas

        return pandas.DataFrame(list(self), columns=self._columns.names)

    def records(self, thresholds: Thresholds) -> Records:
        """What `kdps export` writes at these thresholds."""
        columns = Columns(self.question, self.prompts, self.coordinates(), thresholds)
        return Records(columns.names, lambda: map(columns.record, self.scan()), columns.schema)

    def results_as(self, result_type: type[R]) -> list[R]:
        """The results, for a caller that knows which question the run asked."""
        return [result for result in self.results if isinstance(result, result_type)]

    def save_coordinates(self, points: NDArray[np.float64], projection: str) -> None:
        super().save_coordinates(points, projection)
        vars(self).pop("_columns", None)  # They gain x and y.

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self.question, self.prompts, self.coordinates(), Thresholds())
