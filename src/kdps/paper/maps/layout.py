"""What the pictures of runs share: their panels, headings and captions, and the scale of the gap."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kdps.paper.options import Publishing
from kdps.report.figures import Picture, label, write_below
from kdps.report.run import Run

GAP_COLOURS = "YlGnBu_r"  # Dark is near the boundary, as on the page.
GAP_TITLE = "Gap, in nats (the potential Φ is its square)"
LETTERS_AN_INCH = 14.5  # Of a caption.


def panels(count: int, kind: str, look: Publishing, side: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """A figure with that many panels. Unless a size is given, a single one has these sides, in inches."""
    columns = math.ceil(math.sqrt(count)) if count != 3 else 3
    rows = math.ceil(count / columns)
    scale = 1 if count == 1 else 0.78
    figure = Picture(
        figsize=look.inches or (columns * side[0] * scale, rows * side[1] * scale + 0.3), layout="compressed"
    )
    projection = "3d" if kind == "surface" else None
    if look.title and count > 1:
        figure.suptitle(label(look.title))
    return figure, [figure.add_subplot(rows, columns, at + 1, projection=projection) for at in range(count)]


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
    figure = axes.get_figure(root=True)
    grid = axes.get_gridspec()
    if look.diagnostics and figure and grid:
        inches = figure.get_figwidth() / grid.ncols - 1
        write_below(axes, text, max(round(inches * LETTERS_AN_INCH), 20), drop)
