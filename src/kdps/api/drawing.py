"""The functions that draw stored runs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from kdps.api.reading import StrPath, load
from kdps.errors import KdpsError
from kdps.settings.options import check_choice
from kdps.settings.view import View
from kdps.store.files import claim
from kdps.store.slices import SLICE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from kdps.store.reader import Run

Kind: TypeAlias = Literal["contour", "surface", "heatmap"]
PictureFormat: TypeAlias = Literal["png", "pdf", "svg"]


def map(
    runs: StrPath | Run | Sequence[StrPath | Run],
    out: StrPath | None = None,
    *,
    kind: Kind | Sequence[Kind] | None = None,
    format: PictureFormat | Sequence[PictureFormat] = "png",
    **options: Any,
) -> Figure:
    """Draw the decision potential surface over each run's prompts, as panels on one colour scale.

    Args:
        runs: One run or several. The folder of a `boundary` is drawn again, without its model.
        out: The folder for report.html and the pictures, each under the name of its kind.
        kind: contour, surface (3-D) or heatmap, or several. By default all are saved.
        format: png, pdf or svg, or several.
        **options: The other options of `kdps map`, such as `projection="pca"` or `epsilon=0.25`.

    Returns:
        The figure of the first kind.
    """
    from kdps.analysis.surface.heights import surface_of
    from kdps.report.figures import save_figures
    from kdps.report.maps import map_figure
    from kdps.report.page.build import write_report
    from kdps.report.page.panels import map_panel
    from kdps.report.progress import notify

    view, formats = View.of(options), picture_formats(format)
    kinds = _some("--kind", kind or (get_args(Kind) if out is not None else "contour"), Kind)
    given = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    if not given:
        raise KdpsError("There is no run to map. Give at least one.")
    if len(given) == 1 and isinstance(given[0], str | os.PathLike) and is_boundary(given[0]):
        figure: Figure = draw_boundary(Path(given[0]), out, view.epsilon, formats)["figure"]
        return figure
    surfaces = [surface_of(load(run), view, notify) for run in given]
    figures = {name: map_figure(surfaces, name) for name in kinds}
    if out is not None:
        claim(Path(out), file_names(kinds, formats), "map")
        save_figures(figures, Path(out), formats)
        write_report(Path(out), [map_panel(surface) for surface in surfaces])
    return figures[kinds[0]]


def is_boundary(folder: StrPath) -> bool:
    return (Path(folder) / SLICE).is_file()


def draw_boundary(
    folder: Path, out: StrPath | None, epsilon: float | None, formats: Sequence[str]
) -> dict[str, Any]:
    from kdps.analysis.boundary.outcome import Boundary
    from kdps.report.boundary import boundary_figure
    from kdps.report.figures import save_figures
    from kdps.report.page.build import write_report
    from kdps.report.page.panels import boundary_panel

    found = Boundary(folder)
    figure = boundary_figure(found, epsilon)
    if out is not None:
        claim(Path(out), file_names(["boundary"], formats), "boundary")
        save_figures({"boundary": figure}, Path(out), formats)
        write_report(Path(out), [boundary_panel(found, epsilon)])
    return {**found.summary, "figure": figure}


def file_names(figures: Sequence[str], formats: Sequence[str]) -> list[str]:
    return [*(f"{name}.{format}" for name in figures for format in formats), "report.html"]


def picture_formats(format: str | Sequence[str]) -> list[str]:
    return _some("--format", format or "png", PictureFormat)


def _some(name: str, given: str | Sequence[str], literal: Any) -> list[str]:
    values = list(dict.fromkeys([given] if isinstance(given, str) else given))
    for value in values:
        check_choice(name, value, literal)
    return values
