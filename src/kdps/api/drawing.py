"""The function that draws stored runs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, get_args

from kdps.api.reading import load
from kdps.errors import KdpsError
from kdps.models.sources import StrPath
from kdps.settings.keywords import MapOptions
from kdps.settings.request import Request
from kdps.settings.view import MapKind, Pictures, View
from kdps.store.slices import SLICE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from kdps.analysis.records.run import Run
    from kdps.api.results import BoundaryResult


def map(
    runs: StrPath | Run | Sequence[StrPath | Run], out: StrPath | None = None, **options: Unpack[MapOptions]
) -> Figure:
    """Draw the decision potential surface over each run's prompts, as panels on one colour scale.

    Args:
        runs: One run or several. The folder of a `boundary` is drawn again, without its model.
        out: The folder for report.html and the pictures, each under the name of its kind.
        **options: The options of `kdps map`, such as `projection="pca"`, `kind="heatmap"` or `format="pdf"`.

    Returns:
        The figure of the first kind.
    """
    from kdps.analysis.summary import cut_off_notice
    from kdps.analysis.surface.heights import surface_of
    from kdps.analysis.surface.placement import Placer
    from kdps.models.embedder import embed
    from kdps.report.folders import write_maps
    from kdps.report.maps import map_figure
    from kdps.report.progress import notify

    request = Request("map", options)
    view, pictures = request.get(View), request.get(Pictures)
    kinds = pictures.kind or (get_args(MapKind) if out is not None else ("contour",))
    given = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    if not given:
        raise KdpsError("There is no run to map. Give at least one.")
    if len(given) == 1 and isinstance(given[0], str | os.PathLike) and is_boundary(given[0]):
        return draw_boundary(Path(given[0]), out, view.epsilon, pictures.format)["figure"]
    surfaces = [surface_of(load(run), Placer(view, embed, notify)) for run in given]
    for surface in surfaces:
        if notice := cut_off_notice(surface.run.manifest, surface.results):
            notify(f"{surface.run.path}: {notice}")
    figures = {kind: map_figure(surfaces, kind) for kind in kinds}
    if out is not None:
        write_maps(surfaces, figures, Path(out), pictures.format)
    return figures[kinds[0]]


def is_boundary(folder: StrPath) -> bool:
    return (Path(folder) / SLICE).is_file()


def draw_boundary(
    folder: Path, out: StrPath | None, epsilon: float | None, formats: Sequence[str]
) -> BoundaryResult:
    from kdps.analysis.boundary.outcome import Boundary
    from kdps.report.boundary import boundary_figure
    from kdps.report.boundary_text import hints
    from kdps.report.folders import write_boundary
    from kdps.report.progress import notify

    found = Boundary(folder)
    for hint in hints(found):
        notify(hint)
    figure = boundary_figure(found, epsilon)
    if out is not None:
        write_boundary(found, figure, epsilon, Path(out), formats)
    return {**found.summary, "figure": figure}
