"""A page with a figure, which Plotly draws."""

from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from kdps.arrays import Floats
from kdps.options.groups import USUAL_EPSILON
from kdps.report.page.build import Figure, write_report
from kdps.report.page.content import Panel
from kdps.report.run import Run
from kdps.store.records import RaceResult

SCRIPTS = ("colours.js", "plot.js", "points.js", "figure.js")


def write_with_figure(folder: Path, panels: Sequence[Panel]) -> None:
    """Write the page, with Plotly only if a panel has points for it."""
    if not any("points" in panel for panel in panels):
        write_report(folder, panels)
        return
    files = resources.files(__package__)
    plotly = (resources.files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
    figure = Figure(
        markup=(files / "figure.html").read_text("utf-8"),
        script="\n".join((files / name).read_text("utf-8") for name in SCRIPTS),
        late=f"{plotly}\n;startPlot();",
    )
    write_report(folder, panels, figure)


def points_of(run: Run, results: Sequence[RaceResult], places: Floats, epsilon: float | None) -> Panel:
    """The parts of a panel that put these results at their places [points, 3], and in their strata."""
    points = dict(zip(("x", "y", "height"), json_numbers(places.T, 6), strict=True))
    points["status"] = [result.status for result in results]
    points["low"] = [result.gap_low for result in results]
    points["high"] = [result.gap_high for result in results]
    return {
        "points": points,
        "tolerance": run.manifest.tolerance,
        "epsilon": USUAL_EPSILON if epsilon is None else epsilon,
    }


def polyline(lines: Iterable[Floats]) -> list[object]:
    """The x and the y of lines [points, 2], with a break after each."""
    joined = np.concatenate([np.empty((0, 2)), *(np.vstack([line, [np.nan] * 2]) for line in lines)])
    return json_numbers(joined.T)


def json_numbers(values: ArrayLike, decimals: int = 5) -> list[object]:
    """The array as nested lists, with None for what JSON can't hold."""
    array = np.asarray(values, dtype=float)
    return list(np.where(np.isfinite(array), array.round(decimals).astype(object), np.array(None)).tolist())
