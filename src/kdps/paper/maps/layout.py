"""What the pictures of runs share: their panels, headings and captions, and the scale of the gap."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import LayoutEngine

from kdps.paper.options import Publishing
from kdps.report.figures import Picture, label, style, write_below
from kdps.report.run import Run

GAP_COLOURS = "YlGnBu_r"  # Dark is near the boundary, as on the page.
GAP_TITLE = "Gap, in nats (the potential Φ is its square)"
USUAL_FONT = 9.0  # Points. A small panel gets less.
SMALLEST_FONT = 5.5
LETTER = 0.56  # The mean width of one, in font sizes.


@contextmanager
def drawn(
    count: int, kind: str, look: Publishing, side: tuple[float, float]
) -> Iterator[tuple[Figure, list[Axes]]]:
    """A figure with that many panels to draw in. Unless a size is given, a single one has these sides, in inches."""
    columns = math.ceil(math.sqrt(count)) if count != 3 else 3
    rows = math.ceil(count / columns)
    scale = 1 if count == 1 else 0.78
    width, height = look.inches or (columns * side[0] * scale, rows * side[1] * scale + 0.3)
    points = min(max(1.9 * min(width / columns, 1.2 * height / rows), SMALLEST_FONT), USUAL_FONT)
    with style(), matplotlib.rc_context({"font.size": points, "axes.titlesize": "medium"}):
        figure = Picture(figsize=(width, height), layout="constrained")
        if look.title and count > 1:
            figure.suptitle(label(look.title))
        projection = "3d" if kind == "surface" else None
        panes = [figure.add_subplot(rows, columns, at + 1, projection=projection) for at in range(count)]
        yield figure, panes
        _settle(figure, panes)


def letters_across(axes: Axes, points: float) -> int:
    """About how many letters of that size span the panel."""
    figure = axes.get_figure(root=True)
    grid = axes.get_gridspec()
    inches = figure.get_figwidth() / grid.ncols if figure and grid else 0
    return max(round(0.85 * inches * 72 / (LETTER * points)), 20)


def font_size() -> float:
    return float(matplotlib.rcParams["font.size"])


def _settle(figure: Figure, panes: Sequence[Axes]) -> None:
    """Lay the panels out before any shrinks to its aspect. Done at once, that leaves too little room for captions."""
    to_scale = [axes for axes in panes if axes.name != "3d" and axes.get_aspect() != "auto"]
    for axes in to_scale:
        axes.set_aspect("auto")
    engine = figure.get_layout_engine()
    for _ in range(1 if panes[0].name != "3d" else 4):  # A 3-D panel stays square, and takes a few tries.
        cast(LayoutEngine, engine).execute(figure)
    figure.set_layout_engine("none")
    for axes in to_scale:
        axes.set_aspect("equal", anchor="W")


def headings(runs: Sequence[Run], look: Publishing) -> list[str]:
    """Each run's model, under the diagnostics with its settings. A title takes the place of a single one."""
    if look.title is not None and len(runs) == 1:
        return [label(look.title)]
    texts = []
    for run in runs:
        name = run.manifest.model if len(runs) == 1 else f"{run.path.resolve().name}: {run.manifest.model}"
        texts.append(f"{label(name, 60)}\n{run.view.describe()}" if look.diagnostics else label(name, 60))
    return texts


def write_caption(axes: Axes, text: str, look: Publishing, drop: float) -> None:
    """Under the panel, and as wide as that, unless the diagnostics are left out."""
    if look.diagnostics:
        points = 0.9 * font_size()
        write_below(axes, text, letters_across(axes, points), drop * font_size() / USUAL_FONT, points)
