"""A change of signed margins, as arrows on the exact plane."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from kdps.arrays import Floats
from kdps.paper.maps.plane_picture import plane_figure
from kdps.paper.options import Publishing
from kdps.report.plane.outcomes import RIGHT, WRONG, Outcomes
from kdps.report.plane.page import Layer
from kdps.report.plane.placing import planes_of
from kdps.report.plane.scores import Score, Scores


def arrows_figure(
    sides: tuple[str, str],
    before: Floats,
    afters: Mapping[str, Floats],
    groups: Sequence[str],
    colours: Mapping[str, str],
    size: tuple[float, float],
) -> Figure:
    """A panel for each of the `afters`. Each group is a band, in which prompts lie in the order of their margins."""
    outcomes = Outcomes(sides, [WRONG, RIGHT], lambda at, _: at)
    versions = [
        [Scores([Score.exact("", 0.0), Score.exact("", margin)]) for margin in margins.tolist()]
        for margins in (before, *afters.values())
    ]
    bands = [-list(colours).index(group) for group in groups]
    heights = np.lexsort(np.stack([before, np.array(bands)])).argsort() / len(before)
    first, *later = planes_of(outcomes, versions, [heights] * len(versions))
    layers = [Layer(name, plane, (), first, groups) for name, plane in zip(afters, later, strict=True)]
    figure = plane_figure(layers, "contour", Publishing(size=size, diagnostics=False), colours=colours)
    for axes in figure.axes:
        axes.set_ylabel("")
    return figure
