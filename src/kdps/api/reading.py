"""The functions that read a stored run."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from kdps.escaping import out_of
from kdps.models.sources import StrPath
from kdps.settings.keywords import ExportOptions, ShowOptions
from kdps.settings.reading import Export, Listing
from kdps.settings.request import Request

if TYPE_CHECKING:
    from kdps.analysis.records.run import Run


def load(run: StrPath | Run) -> Run:
    """Open a run folder, finished or not."""
    from kdps.analysis.records.run import Run

    return run if isinstance(run, Run) else Run(Path(run))


def show(run: StrPath | Run, **options: Unpack[ShowOptions]) -> None:
    """Print a run's summary, with the `top` prompts nearest the boundary and the strata of `epsilon`."""
    from kdps.report.terminal import print_summary

    listing = Request("show", options).get(Listing)
    print_summary(load(run), listing)


def export(run: StrPath | Run, out: StrPath | None = None, **options: Unpack[ExportOptions]) -> None:
    """Write one record per prompt to `out`, or to standard output.

    The `format` is by default the one that `out` ends in, and otherwise JSON Lines. `epsilon` adds each prompt's
    stratum. `delta` and `lambda_` are the δ and λ of the error bounds, in runs that have them.
    """
    from kdps.report.progress import notify
    from kdps.store.export import WRITERS, export_to_file, export_to_stream

    run, chosen = load(run), Request("export", options).get(Export)
    ending = Path(out or "").suffix.lower().removeprefix(".")
    format = chosen.format or (ending if ending in WRITERS else "jsonl")
    if len(run) < run.manifest.prompt_count:
        notify(f"So far there are results for only {out_of(len(run), run.manifest.prompt_count)}.")
    if out is None:
        export_to_stream(run.records(chosen), format, sys.stdout)
    else:
        export_to_file(run.records(chosen), format, Path(out))
