"""The function that compares runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from kdps.api.reading import load
from kdps.errors import KdpsError
from kdps.models.sources import StrPath
from kdps.settings.exploring import Comparing
from kdps.settings.keywords import CompareOptions
from kdps.settings.request import Request
from kdps.settings.view import Pictures, View

if TYPE_CHECKING:
    from kdps.analysis.records.run import Run
    from kdps.api.results import ComparisonResult


def compare(
    runs: Sequence[StrPath | Run], out: StrPath | None = None, **options: Unpack[CompareOptions]
) -> ComparisonResult:
    """Compare each later run with the first: which answers changed, and how the surface did.

    Args:
        runs: Two or more runs of the same prompts.
        out: The folder for the pictures, the tables and report.html. Without it, nothing is drawn.
        **options: The options of `kdps compare`. With `max_changed`, `passed` is false if, in any run, a larger
            share of prompts is not unchanged.

    Returns:
        What `kdps compare --json` prints, with the table `prompts` and the `figures` by name.
    """
    from kdps.analysis.comparison.outcome import Comparison
    from kdps.analysis.summary import cut_off_notice
    from kdps.analysis.surface.placement import Placer
    from kdps.models.embedder import embed
    from kdps.report.progress import notify

    request = Request("compare", options)
    comparing, view, pictures = request.get(Comparing), request.get(View), request.get(Pictures)
    if comparing.by is not None:
        view = replace(view, columns=(*view.columns, comparing.by))
    if not isinstance(runs, list | tuple) or len(runs) < 2:
        raise KdpsError("A comparison needs two or more runs. Give the one from before the change first.")
    found = Comparison([load(run) for run in runs], comparing, Placer(view, embed, notify))
    for each in found.summary["comparisons"]:
        for warning in each["warnings"]:
            notify(f"In {each['run']}, {warning}.")
    for name, run in zip(found.names, found.runs, strict=True):
        if notice := cut_off_notice(run.manifest, run.outlines):
            notify(f"{name}: {notice}")
    if not found.common:
        notify("No prompt has a gap in every run, so there are no maps. Measure the same prompts in each.")
    prompts = found.prompt_table()
    figures = {}
    if out is not None:
        from kdps.report.folders import write_comparison

        figures = write_comparison(found, prompts, Path(out), pictures.format)
    return {**found.summary, "prompts": prompts, "figures": figures}
