"""The functions that read a stored run."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from kdps.errors import KdpsError
from kdps.settings.options import check_choice

if TYPE_CHECKING:
    from kdps.store.reader import Run

StrPath: TypeAlias = str | os.PathLike[str]
Format: TypeAlias = Literal["jsonl", "csv", "parquet"]


def load(run: StrPath | Run) -> Run:
    """Open a run folder, finished or not."""
    from kdps.store.reader import Run

    return run if isinstance(run, Run) else Run(Path(run))


def show(run: StrPath | Run, *, top: int = 5, epsilon: float | None = None) -> None:
    """Print a run's summary, with the `top` prompts nearest the boundary and the strata of `epsilon`."""
    from kdps.analysis.runs.columns import Levels
    from kdps.report.terminal import print_summary

    if top < 0:
        raise KdpsError(f"--top must be at least 0, not {top}.")
    print_summary(load(run), top, Levels(epsilon=epsilon))


def export(
    run: StrPath | Run,
    out: StrPath | None = None,
    *,
    format: Format | None = None,
    epsilon: float | None = None,
    delta: float = 0.05,
    lambda_: float = 16.0,
) -> None:
    """Write one record per prompt to `out`, or to standard output.

    The format is by default the one that `out` ends in, and otherwise JSON Lines. `epsilon` adds each prompt's
    stratum. `delta` and `lambda_` are the δ and λ of the error bounds, in runs that have them.
    """
    from kdps.analysis.runs.columns import Levels
    from kdps.report.progress import notify
    from kdps.store.export import WRITERS, export_to_file, export_to_stream

    run, levels = load(run), Levels(epsilon=epsilon, delta=delta, lambda_=lambda_)
    ending = Path(out or "").suffix.lower().removeprefix(".")
    chosen = format or (ending if ending in WRITERS else "jsonl")
    check_choice("--format", chosen, Format)
    if len(run) < run.manifest.prompt_count:
        notify(f"Only {len(run):,} of {run.manifest.prompt_count:,} prompts are measured so far.")
    if out is None:
        export_to_stream(run, levels, chosen, sys.stdout)
    else:
        export_to_file(run, levels, chosen, Path(out))
