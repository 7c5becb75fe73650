"""Pictures of the paper's terrain."""

import math
from collections.abc import Sequence
from typing import Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import Axes3D

from kdps.escaping import counted
from kdps.paper.maps.heights import Surface, ceiling
from kdps.paper.maps.layout import GAP_COLOURS, GAP_TITLE, drawn, headings, write_caption
from kdps.paper.maps.terrain import AXIS
from kdps.paper.options import Publishing
from kdps.report.figures import ACCENT, INK
from kdps.report.numbers import percent

STRATUM_COLOURS = {"well": ACCENT, "isohypse": "black", "barrier": "white", "undecided": "#999999"}
STRATUM_COLOURS |= {"changed": "black", "unchanged": "white"}
_TITLES = {
    "potential": GAP_TITLE,
    "margin": "Margin of the target, in nats (above 0 is right)",
    "shift": "Change in the lead of the first answer, in nats",
}
_TICKS = [0, 0.5, 1]
SIDES = (7.5, 7.6)


class Scale:
    """One colour scale for all the surfaces."""

    def __init__(self, surfaces: Sequence[Surface]) -> None:
        self.signed = surfaces[0].value != "potential"
        top = ceiling(np.concatenate([surface.heights for surface in surfaces]))
        locator = MaxNLocator(12, steps=[1, 2, 2.5, 5, 10], symmetric=self.signed)
        self.levels = np.asarray(locator.tick_values(-top if self.signed else 0, top))
        self.extend: Literal["both", "max"] = "both" if self.signed else "max"
        self.colours = matplotlib.colormaps["RdBu" if self.signed else GAP_COLOURS]
        self.norm = BoundaryNorm(self.levels, self.colours.N, extend=self.extend)
        self.title = _TITLES[surfaces[0].value]

    def text(self, height: float, _position: object = None) -> str:
        return f"{round(height, 9) + 0:.4g}"  # Adding 0 turns −0 into 0.


def map_figure(surfaces: Sequence[Surface], kind: str, look: Publishing) -> Figure:
    """A figure with one panel for each surface."""
    draw = {"contour": _contour, "surface": _relief, "heatmap": _heatmap}[kind]
    scale = Scale(surfaces)
    legend: dict[str, Line2D] = {}
    with drawn(len(surfaces), kind, look, SIDES) as (figure, panes):
        titles = headings([surface.run for surface in surfaces], look)
        for axes, surface, title in zip(panes, surfaces, titles, strict=True):
            legend |= draw(axes, surface, scale)
            axes.set(xticks=_TICKS, yticks=_TICKS)
            axes.set_title(title, loc="left", wrap=True)
            write_caption(axes, caption(surface), look, 22)
        shades = ScalarMappable(scale.norm, scale.colours)
        figure.colorbar(shades, ax=figure.axes, shrink=0.7, format=scale.text, label=scale.title)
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
    overall = trust.overall
    within = trust.within_clusters
    return (
        f"{made} On held-out prompts, the terrain's rank correlation is {overall.value:.2f} (shuffled: up to "
        f"{overall.by_chance:.2f}), and within clusters {within.value:.2f} (shuffled within them: up to "
        f"{within.by_chance:.2f}). {trust.verdict} {_about_borders(surface)}"
    ).strip()


def _about_borders(surface: Surface) -> str:
    borders = surface.borders
    if borders is None:
        return ""
    sides = "right and wrong" if surface.value == "margin" else "different answers"
    test = (
        f"Borders between {sides} put {percent(borders.right, 0)} of held-out prompts on their own side, and always "
        f"guessing one side {percent(borders.guessing, 0)}"
    )
    return f"{test}. They are drawn where they hold." if len(borders.lines) else f"{test}. None is drawn."


def _contour(axes: Axes, surface: Surface, scale: Scale) -> dict[str, Line2D]:
    terrain = surface.terrain
    # A plain at exactly the lowest level would be left blank.
    lifted = terrain if scale.signed else terrain + 1e-12
    axes.contourf(AXIS, AXIS, lifted, scale.levels, cmap=scale.colours, norm=scale.norm, extend=scale.extend)
    # A thin line at a margin of 0 would pass for a border.
    levels = [level for level in scale.levels[2::2] if abs(level) > 1e-9]
    lines = axes.contour(AXIS, AXIS, terrain, levels, colors=INK, linewidths=0.4, linestyles="-")
    kept: list[tuple[float, float]] = []
    for text in reversed(axes.clabel(lines, fmt=scale.text, fontsize=6, inline=False)):
        if all(math.dist(text.get_position(), place) > 0.11 for place in kept):
            kept.append(text.get_position())
            text.set(clip_on=True, zorder=4, path_effects=[withStroke(linewidth=1.6, foreground="white")])
        else:
            text.set_visible(False)
    axes.set_aspect("equal")
    return _level(axes, surface) | _borders(axes, surface) | _points(axes, surface)


def _level(axes: Axes, surface: Surface) -> dict[str, Line2D]:
    """Draw the isohypse that was asked for."""
    if surface.epsilon is None:
        return {}
    gap = math.sqrt(surface.epsilon)
    axes.contour(AXIS, AXIS, surface.terrain, levels=[gap], colors=ACCENT, linewidths=1.1)
    return {f"isohypse Φ = {surface.epsilon:g}, a gap of {gap:.3g}": Line2D([], [], color=ACCENT)}


def _borders(axes: Axes, surface: Surface) -> dict[str, Line2D]:
    if surface.borders is None or not len(surface.borders.lines):
        return {}
    halo = [withStroke(linewidth=3, foreground="white")]
    axes.add_collection(
        LineCollection(list(surface.borders.lines), colors="black", linewidths=1.5, path_effects=halo)
    )
    return {"border": Line2D([], [], color="black")}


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
    legend = _level(axes, surface)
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
    return _borders(axes, surface) | _points(axes, surface, size=0.4, plain=False)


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
