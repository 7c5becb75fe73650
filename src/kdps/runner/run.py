"""The `Run` that the public functions return, and what it looks like in a notebook."""

import html
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kdps.escaping import out_of, visible
from kdps.options.groups import Thresholds
from kdps.options.settings import Settings
from kdps.runner.columns import Columns
from kdps.runner.question import Question, question_of
from kdps.runner.record import Record
from kdps.runner.summary import summary_of
from kdps.store.export import Records
from kdps.store.manifest import Manifest
from kdps.store.reader import RunReader
from kdps.store.records import Prompt, R, Result

if TYPE_CHECKING:
    import pandas


class Run(RunReader[Result]):
    """The results in a run folder. Iterating gives one record per measured prompt, in input order.

    A record is a dict with the columns of `kdps export`.
    """

    def __init__(self, path: Path, kind: type[Settings]) -> None:
        manifest = Manifest.read(path, kind)
        self.settings, self.question = manifest.settings, question_of(manifest)
        super().__init__(path, manifest, self.question.result_type)

    @cached_property
    def outlines(self) -> list[Result]:
        """The results without the long fields that no map or comparison reads."""
        return list(self.scan(without=["runner_up_tokens", "thought_tokens", *self.question.long_fields]))

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The figures for all prompts, as `kdps show --json` prints them."""
        return summary_of(self)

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


ROWS = 10


def summary_html(question: Question[Result], prompts: Sequence[Prompt], results: Sequence[Result]) -> str:
    manifest = question.manifest
    nearest = sorted((r for r in results if r.gap is not None), key=lambda r: r.gap or 0.0)
    counts = [f"{count:,} {status}" for status, count in Counter(r.status for r in results).most_common()]
    facts = f"{out_of(len(results), manifest.prompt_count)}: {', '.join(counts) or 'none measured'}."
    if nearest:
        facts += (
            f" Median gap {statistics.median(r.gap or 0.0 for r in nearest):.3f} nats. The closest calls:"
        )
    rows = [_row("th", ["index", "gap", "status", "prompt", "best", "runner_up"])]
    rows += (
        _row(
            "td",
            [str(r.index), f"{r.gap:.4f}", r.status, prompts[r.index].text, r.best or "", r.runner_up or ""],
        )
        for r in nearest[:ROWS]
    )
    head = f"<p><b>{_text(manifest.model)}</b> {_text(question.describe())}<br>{facts}</p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{head}<table>{"".join(rows)}</table></div>'


def _row(tag: str, cells: Sequence[str]) -> str:
    style = 'dir="auto" style="text-align: start; white-space: pre-wrap"'
    return f"<tr>{''.join(f'<{tag} {style}>{_text(cell)}</{tag}>' for cell in cells)}</tr>"


def _text(text: str) -> str:
    """Escaped text. Each dollar sign gets its own element, so that no pair is taken for mathematics."""
    return html.escape(visible(text, 160)).replace("$", "<span>$</span>")
