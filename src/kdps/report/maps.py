"""Pictures of the decision potential surface."""

import textwrap

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kdps.analysis.surface import Surface, ceiling
from kdps.analysis.terrain import AXIS
from kdps.report.figures import INK, MUTED, label, style
from kdps.report.terminal import describe


def contour_figure(surface: Surface) -> Figure:
    levels = np.asarray(MaxNLocator(12, steps=[1, 2, 2.5, 5, 10]).tick_values(0, ceiling(surface.heights)))
    colours = matplotlib.colormaps["YlGnBu_r"]
    norm = BoundaryNorm(levels, colours.N, extend="max")
    with style():
        figure = Figure(figsize=(7.6, 7.4), layout="constrained")
        axes = figure.add_subplot()
        filled = axes.contourf(AXIS, AXIS, surface.terrain, levels, cmap=colours, norm=norm, extend="max")
        lines = axes.contour(AXIS, AXIS, surface.terrain, levels[2::2], colors=INK, linewidths=0.4)
        axes.clabel(lines, fmt=lambda gap: f"{gap**2:.3g}", fontsize=6)
        _points(axes, surface)
        bar = figure.colorbar(filled, shrink=0.8, format=lambda gap, _: f"{gap**2:.3g}")
        bar.set_label("Decision potential Φ = gap², in nats² (0 is the boundary)")
        axes.set(aspect="equal", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        axes.set_title(f"{label(surface.run.manifest.model, 60)}\n{describe(surface.run)}", loc="left")
        axes.set_xlabel(textwrap.fill(caption(surface), 100), loc="left", color=MUTED, fontsize=8)
        if not surface.proven.all():
            figure.legend(loc="outside lower center", ncols=3)
    return figure


def caption(surface: Surface) -> str:
    """How the map was made, and how far to trust it."""
    count, trust = len(surface.points), surface.trust
    made = f"{surface.projection.upper()} of {count:,} prompt{'s' * (count != 1)}."
    if trust is None:
        return f"{made} Too few different gaps to test whether the terrain between the points means anything."
    return (
        f"{made} Rank correlation with neighbours: {trust.correlation:.2f} "
        f"(shuffled: {trust.shuffled[0]:.2f} to {trust.shuffled[1]:.2f}). {trust.verdict}"
    )


def _points(axes: Axes, surface: Surface) -> None:
    known = np.isfinite(surface.heights)
    size = float(np.clip(3000 / len(known), 0.3, 14))
    for name, chosen, marker in [
        ("proven", known & surface.proven, "o"),
        ("unproven", known & ~surface.proven, "^"),
        ("no rival found", ~known, "s"),
    ]:
        if chosen.any():
            x, y = surface.points[chosen].T
            axes.scatter(
                x, y, size, "white", marker=marker, edgecolors=INK, linewidths=0.4, label=name, zorder=3
            )
