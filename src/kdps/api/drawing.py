"""The functions that draw stored runs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from kdps.api.reading import StrPath, load
from kdps.errors import KdpsError
from kdps.store.options import check_choice
from kdps.store.view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from kdps.store.run import Run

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
        runs: One run or several.
        out: The folder to save the pictures in, each under the name of its kind.
        kind: contour, surface (3-D) or heatmap, or several. By default all are saved.
        format: png, pdf or svg, or several.
        **options: The other options of `kdps map`, such as `projection="pca"` or `epsilon=0.25`.

    Returns:
        The figure of the first kind.
    """
    from kdps.analysis.surface import surface_of
    from kdps.report.figures import save_figures
    from kdps.report.maps import map_figure
    from kdps.report.progress import notify

    view, formats = View.of(options), picture_formats(format)
    kinds = _some("--kind", kind or (get_args(Kind) if out is not None else "contour"), Kind)
    loaded = [
        load(run) for run in (runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs])
    ]
    if not loaded:
        raise KdpsError("There is no run to map. Give at least one.")
    surfaces = [surface_of(run, view, notify) for run in loaded]
    figures = {name: map_figure(surfaces, name) for name in kinds}
    if out is not None:
        save_figures(figures, Path(out), formats)
    return figures[kinds[0]]


def picture_formats(format: str | Sequence[str]) -> list[str]:
    return _some("--format", format or "png", PictureFormat)


def _some(name: str, given: str | Sequence[str], literal: Any) -> list[str]:
    values = list(dict.fromkeys([given] if isinstance(given, str) else given))
    for value in values:
        check_choice(name, value, literal)
    return values
