"""Pictures of the decision potential surface."""

import math
from collections.abc import Sequence
from typing import Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import Axes3D

from kdps.escaping import counted
from kdps.paper.maps.heights import Surface, ceiling
from kdps.paper.maps.terrain import AXIS
from kdps.report.figures import ACCENT, INK, Picture, label, style, write_below

STRATUM_COLOURS = {"well": ACCENT, "isohypse": "black", "barrier": "white", "undecided": "#999999"}
STRATUM_COLOURS |= {"changed": "black", "unchanged": "white"}
_TITLES = {
    "potential": "Decision potential Φ = gap², in nats² (0 is the boundary)",
    "margin": "Margin of the target, in nats (above 0 is right)",
    "shift": "Shift of the gap from the first run, in nats",
}
_TICKS = [0, 0.5, 1]


class Scale:
    """A colour scale by the gap, which spreads more evenly than the potential in its labels."""

    def __init__(self, surfaces: Sequence[Surface]) -> None:
        self.signed = surfaces[0].value != "potential"
        top = ceiling(np.concatenate([surface.heights for surface in surfaces]))
        locator = MaxNLocator(12, steps=[1, 2, 2.5, 5, 10], symmetric=self.signed)
        self.levels = np.asarray(locator.tick_values(-top if self.signed else 0, top))
        self.extend: Literal["both", "max"] = "both" if self.signed else "max"
        self.colours = matplotlib.colormaps["RdBu" if self.signed else "YlGnBu_r"]
        self.norm = BoundaryNorm(self.levels, self.colours.N, extend=self.extend)
        self.title = _TITLES[surfaces[0].value]

    def text(self, height: float, _position: object = None) -> str:
        if self.signed:
            return f"{round(height, 9) + 0:.4g}"  # Adding 0 turns −0 into 0.
        return f"{height**2:.4g}"


def map_figure(surfaces: Sequence[Surface], kind: str) -> Figure:
    """A figure with one panel for each surface."""
    columns = math.ceil(math.sqrt(len(surfaces))) if len(surfaces) != 3 else 3
    rows = math.ceil(len(surfaces) / columns)
    side = 6.4 if len(surfaces) == 1 else 4.8
    draw = {"contour": _contour, "surface": _relief, "heatmap": _heatmap}[kind]
    scale = Scale(surfaces)
    legend: dict[str, Line2D] = {}
    with style():
        figure = Picture(figsize=(columns * side + 1.1, rows * (side + 1) + 0.2), layout="constrained")
        for at, surface in enumerate(surfaces):
            axes = figure.add_subplot(rows, columns, at + 1, projection="3d" if kind == "surface" else None)
            legend |= draw(axes, surface, scale)
            axes.set(xticks=_TICKS, yticks=_TICKS)
            name = surface.run.manifest.model
            if len(surfaces) > 1:
                name = f"{surface.run.path.resolve().name}: {name}"
            axes.set_title(f"{label(name, 60)}\n{surface.run.view.describe()}", loc="left")
            write_below(axes, caption(surface), round(side * 14.5), 22)
        shades = ScalarMappable(scale.norm, scale.colours)
        figure.colorbar(shades, ax=figure.axes, shrink=0.8 / rows**0.5, format=scale.text, label=scale.title)
        if set(legend) - {"proven"}:
            figure.legend(
                [*legend.values()], [*legend], loc="outside lower center", ncols=min(len(legend), 5)
            )
    return figure


def caption(surface: Surface) -> str:
    """How the map was made, and how far to trust it."""
    count = len(surface.points)
    trust = surface.trust
    made = f"{surface.projection.upper()} of {counted(count, 'prompt')}"
    doubt = surface.run.view.unproven
    unproven = (~surface.proven).sum()
    if unproven:
        made += f", {unproven:,} {doubt}"
    made += "."
    if surface.view.count_repeats:
        made += f" Repeats counted as in the paper's code, which puts {(surface.heights == 0).sum():,} at 0."
    if trust is None:
        return (
            f"{made} Too few different values to test whether the terrain between the points means anything."
        )
    return (
        f"{made} Rank correlation with neighbours: {trust.correlation:.2f} "
        f"(shuffled: {trust.shuffled[0]:.2f} to {trust.shuffled[1]:.2f}). {trust.verdict}"
    )


def _contour(axes: Axes, surface: Surface, scale: Scale) -> dict[str, Line2D]:
    terrain = surface.terrain
    # A plain at exactly the lowest level would be left blank.
    lifted = terrain if scale.signed else terrain + 1e-12
    axes.contourf(AXIS, AXIS, lifted, scale.levels, cmap=scale.colours, norm=scale.norm, extend=scale.extend)
    lines = axes.contour(AXIS, AXIS, terrain, scale.levels[2::2], colors=INK, linewidths=0.4, linestyles="-")
    kept: list[tuple[float, float]] = []
    for text in reversed(axes.clabel(lines, fmt=scale.text, fontsize=6, inline=False)):
        if all(math.dist(text.get_position(), place) > 0.11 for place in kept):
            kept.append(text.get_position())
            text.set(clip_on=True, zorder=4, path_effects=[withStroke(linewidth=1.6, foreground="white")])
        else:
            text.set_visible(False)
    axes.set_aspect("equal")
    return _level(axes, surface, scale) | _points(axes, surface)


def _level(axes: Axes, surface: Surface, scale: Scale) -> dict[str, Line2D]:
    """Draw the isohypse that was asked for, or where a margin is 0."""
    if surface.value != "margin" and surface.epsilon is None:
        return {}
    name = "margin 0" if scale.signed else f"isohypse Φ = {surface.epsilon:g}"
    colour = INK if scale.signed else ACCENT
    axes.contour(
        AXIS, AXIS, surface.terrain, levels=[math.sqrt(surface.epsilon or 0)], colors=colour, linewidths=1.1
    )
    return {name: Line2D([], [], color=colour)}


def _relief(axes: Axes3D, surface: Surface, scale: Scale) -> dict[str, Line2D]:
    low, high = scale.levels[[0, -1]]
    step = slice(None, None, 2)
    x, y = np.meshgrid(AXIS[step], AXIS[step])
    heights = surface.terrain[step, step].clip(low, high)
    look = {
        "cmap": scale.colours,
        "norm": scale.norm,
        "linewidth": 0,
        "antialiased": False,
        "rasterized": True,
    }
    axes.plot_surface(x, y, heights, rstride=1, cstride=1, **look)
    axes.set(zlim=(low, high), zticks=scale.levels[::2])
    axes.zaxis.set_major_formatter(scale.text)
    axes.set_box_aspect((1, 1, 0.45))
    axes.view_init(38, -62)
    legend = _level(axes, surface, scale)
    unproven = ~surface.proven & np.isfinite(surface.heights)
    if unproven.any():
        axes.computed_zorder = False
        tops = surface.heights[unproven].clip(low, high)
        marks = {"marker": "^", "c": "white", "edgecolors": INK, "linewidths": 0.4, "depthshade": False}
        axes.scatter(*surface.points[unproven].T, tops, s=_size(surface), zorder=3, **marks)
        legend["unproven"] = _key("^", "white")
    return legend


def _heatmap(axes: Axes, surface: Surface, scale: Scale) -> dict[str, Line2D]:
    axes.imshow(
        surface.cells, scale.colours, scale.norm, origin="lower", extent=(0, 1, 0, 1), interpolation="none"
    )
    axes.set(facecolor="#e4e4e4", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return _points(axes, surface, size=0.4, plain=False)


def _points(axes: Axes, surface: Surface, size: float = 1, *, plain: bool = True) -> dict[str, Line2D]:
    """Mark prompts, by shape for proof and by colour for stratum.

    Without `plain`, proven prompts are marked only if there are strata.
    """
    known = np.isfinite(surface.heights)
    legend = {}
    colours = None
    if surface.strata is not None:
        colours = np.array([STRATUM_COLOURS[name] for name in surface.strata])
    for name, chosen, marker in [
        ("proven", known & surface.proven & (plain or colours is not None), "o"),
        ("unproven", known & ~surface.proven, "^"),
        (f"no {surface.value}", ~known, "s"),
    ]:
        if chosen.any():
            area = size * _size(surface)
            x, y = surface.points[chosen].T
            fill = "white" if colours is None else colours[chosen]
            dots = axes.scatter(x, y, area, fill, marker=marker, zorder=3, edgecolors=INK)
            dots.set(linewidth=min(0.4, area / 8), rasterized=len(known) > 5000)
            if colours is None or marker != "o":
                legend[name] = _key(marker, "white")
    if surface.strata is not None:
        legend |= {name: _key("o", fill) for name, fill in STRATUM_COLOURS.items() if name in surface.strata}
    return legend


def _size(surface: Surface) -> float:
    return float(np.clip(3000 / len(surface.points), 0.05, 14))


def _key(marker: str, fill: str) -> Line2D:
    return Line2D([], [], linestyle="", marker=marker, markerfacecolor=fill, color=INK, markeredgewidth=0.5)
