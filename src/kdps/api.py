"""The Python interface, which mirrors the commands. Heavy libraries are imported only when they are used."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from kdps.errors import KdpsError
from kdps.store.settings import split_options

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from kdps.store.run import Run

StrPath: TypeAlias = str | os.PathLike[str]
Format: TypeAlias = Literal["jsonl", "csv", "parquet"]


def measure(
    prompts: StrPath | Iterable[Any],
    model: Any,
    *,
    out: StrPath | None = None,
    tokenizer: Any = None,
    column: str | None = None,
    limit: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Find each prompt's two most likely responses, and the gap between them.

    Args:
        prompts: A file, or a list whose items are text, lists of chat messages, or dicts of columns.
        model: A Hub name, a folder, or a loaded transformers model, which is left as it was found.
        out: The run folder, which is resumed if it exists. Without it the run lasts as long as the result.
        tokenizer: A tokenizer or its name, if it is not the one saved with the model.
        column: The column that holds the prompts.
        limit: Measure only this many prompts, from the start.
        progress: Whether to show progress on standard error.
        **options: The options of `kdps measure`, such as `method="sample"` or `max_new_tokens=4`.
    """
    from kdps.measure.pipeline import measure_into
    from kdps.prompts.sources import read_prompts
    from kdps.report.progress import ProgressBar

    settings, runtime = split_options(options)
    folder = Path(tempfile.mkdtemp(prefix="kdps-") if out is None else out)
    try:
        with ProgressBar(shown=progress) as bar:
            rows = read_prompts(prompts, column=column, limit=limit, notify=bar.notify)
            measure_into(folder, rows, model, tokenizer, settings, runtime, bar, resumable=out is not None)
    except BaseException:
        if out is None:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    run = load(folder)
    if out is None:
        weakref.finalize(run, shutil.rmtree, folder, ignore_errors=True)
    return run


def load(run: StrPath | Run) -> Run:
    """Open a run folder, finished or not."""
    from kdps.store.run import Run

    return run if isinstance(run, Run) else Run(Path(run))


def show(run: StrPath | Run, *, top: int = 5) -> None:
    """Print a run's summary, with the `top` prompts nearest the boundary."""
    from kdps.report.terminal import print_summary

    if top < 0:
        raise KdpsError(f"--top must be at least 0, not {top}.")
    print_summary(load(run), top)


def export(run: StrPath | Run, out: StrPath | None = None, *, format: Format | None = None) -> None:
    """Write one record per prompt to `out`, or to standard output.

    The format is by default the one that `out` ends in, and otherwise JSON Lines.
    """
    from kdps.report.progress import notify
    from kdps.store.export import WRITERS, export_to_file, export_to_stream

    run = load(run)
    ending = Path(out or "").suffix.lower().removeprefix(".")
    chosen = format or (ending if ending in WRITERS else "jsonl")
    if chosen not in WRITERS:
        raise KdpsError(f"--format must be one of {', '.join(WRITERS)}, not {format!r}.")
    if len(run) < run.manifest.prompt_count:
        notify(f"Only {len(run):,} of {run.manifest.prompt_count:,} prompts are measured so far.")
    if out is None:
        export_to_stream(run, chosen, sys.stdout)
    else:
        export_to_file(run, chosen, Path(out))


def map(
    run: StrPath | Run, out: StrPath | None = None, *, projection: Literal["umap", "pca"] = "umap"
) -> Figure:
    """Draw the decision potential surface over a run's prompts, and save it in the folder `out` if given."""
    from kdps.analysis.surface import surface_of
    from kdps.report.figures import save_figure
    from kdps.report.maps import contour_figure

    figure = contour_figure(surface_of(load(run), projection))
    if out is not None:
        save_figure(figure, Path(out) / "contour.png")
    return figure
