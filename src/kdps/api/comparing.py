"""The function that compares runs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kdps.api.drawing import PictureFormat, file_names, picture_formats
from kdps.api.reading import StrPath, load
from kdps.errors import KdpsError
from kdps.settings.view import Projection, View
from kdps.store.files import claim

if TYPE_CHECKING:
    from kdps.store.reader import Run

EPSILON = 0.04


def compare(
    runs: Sequence[StrPath | Run],
    out: StrPath | None = None,
    *,
    by: str | None = None,
    epsilon: float = EPSILON,
    max_changed: float | None = None,
    projection: Projection = "umap",
    embed_model: str | None = None,
    format: PictureFormat | Sequence[PictureFormat] = "png",
) -> dict[str, Any]:
    """Compare each later run with the first: which answers changed, and how the surface did.

    Args:
        runs: Two or more runs of the same prompts.
        out: The folder for the pictures, the tables and report.html. Without it, nothing is drawn.
        by: A column of the first run. Every number is also given for each of its values.
        epsilon: The potential under which a prompt is in the well.
        max_changed: `passed` is false if, in any run, a larger share of prompts is not proven unchanged.

    Returns:
        What `kdps compare --json` prints, with the table `prompts` and the `figures` by name.
    """
    from kdps.analysis.comparison.outcome import Comparison
    from kdps.report.comparison import measure_table, trend_figure
    from kdps.report.figures import save_figures
    from kdps.report.maps import map_figure
    from kdps.report.page.build import write_report
    from kdps.report.page.panels import comparison_panels
    from kdps.report.progress import notify
    from kdps.store.export import write_csv

    View(epsilon=epsilon)
    view, formats = View(projection=projection, embed_model=embed_model), picture_formats(format)
    if not isinstance(runs, list | tuple) or len(runs) < 2:
        raise KdpsError("A comparison needs two or more runs. Give the one from before the change first.")
    if max_changed is not None and not 0 <= max_changed <= 1:
        raise KdpsError(f"--max-changed is a share from 0 to 1, such as 0.05, not {max_changed}.")
    found = Comparison([load(run) for run in runs], epsilon, by, view)
    comparisons, prompts, figures = found.summary["comparisons"], found.prompt_table(), {}
    for each in comparisons:
        for warning in each["warnings"]:
            notify(f"In {each['run']}, {warning}.")
    if not found.common:
        notify("No prompt has a gap in every run, so there are no maps. Measure the same prompts in each.")
    if out is not None and prompts:
        pictures = file_names(["maps", "difference", "trend"], formats)
        claim(Path(out), ["prompts.csv", "summary.csv", *pictures], "compare")
        write_csv(Path(out) / "prompts.csv", prompts)
        write_csv(Path(out) / "summary.csv", measure_table(found.summary))
    if out is not None and found.common:
        surfaces, shifts = found.surfaces(notify)
        figures = {"maps": map_figure(surfaces, "contour"), "difference": map_figure(shifts, "contour")}
        if len(runs) > 2:
            figures["trend"] = trend_figure(found.summary)
        save_figures(figures, Path(out), formats)
        write_report(Path(out), comparison_panels(found, surfaces, shifts))
    passed = (
        None
        if max_changed is None
        else all(e["paired"] and e["gate_share"] <= max_changed for e in comparisons)
    )
    return {**found.summary, "passed": passed, "prompts": prompts, "figures": figures}
