"""Pictures of the exact plane."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Bbox
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection

from kdps.arrays import Floats
from kdps.paper.maps.layout import GAP_COLOURS, GAP_TITLE, drawn, font_size, letters_across, write_caption
from kdps.paper.options import Publishing
from kdps.report.figures import ACCENT, INK, MUTED, label
from kdps.report.plane.geometry import Ground
from kdps.report.plane.page import ARROWS, Layer

SIDES = (7.0, 6.6)
NAME_LENGTH = 28  # In the legend.
SHORTEST_ARROW = 0.012  # Of the frame. A prompt that moves less stays a point.
CELLS = 200  # Along each side of the heat map.
_HALO = [withStroke(linewidth=2, foreground="white")]

Legend = dict[str, Artist]


def plane_figure(
    layers: Sequence[Layer],
    kind: str,
    look: Publishing,
    level: float | None = None,
    colours: Mapping[str, str] | None = None,
) -> Figure:
    """A panel for each layer, under its name, which is ready to draw. `colours` are those of the layers' keys.

    `level` is a gap whose isohypse is wanted.
    """
    legend: Legend = {}
    with drawn(len(layers), kind, look, SIDES) as (figure, panes):
        for axes, layer in zip(panes, layers, strict=True):
            legend |= draw_plane(axes, layer, kind, level, colours)
            axes.set_title(_wrapped(axes, layer.name), loc="left")
            remarks = " ".join(layer.plane.remarks())
            write_caption(axes, f"{ARROWS} {remarks}" if layer.before else remarks, look, 40)
        if kind == "heatmap":
            figure.colorbar(panes[0].images[0], ax=panes, shrink=0.7, label=GAP_TITLE)
        columns = max(
            int(figure.get_figwidth() * 100 / font_size() / (max(map(len, legend), default=0) + 5)), 1
        )
        figure.legend([*legend.values()], [*legend], loc="outside lower center", ncols=columns)
    return figure


def draw_plane(
    axes: Axes, layer: Layer, kind: str, level: float | None = None, colours: Mapping[str, str] | None = None
) -> Legend:
    """Draw one layer, and return its entries of the legend."""
    plane = layer.plane
    ground = plane.ground
    if isinstance(axes, Axes3D):
        _relief(axes, layer)
    elif kind == "heatmap":
        _heat(axes, ground)
    else:
        for polygon, colour in zip(ground.regions(), plane.outcomes.colours, strict=False):
            axes.fill(*polygon.T, color=colour, alpha=0.13, linewidth=0)
    line = "white" if kind == "heatmap" else "black"
    _lines(axes, ground, _stretches(ground, [0]), colors=line, linewidths=1.6)
    _isohypses(axes, ground, ground.levels(), MUTED, ":")
    legend = _prompts(axes, layer, colours or {}, is_on_dark=kind == "heatmap")
    if level:
        _isohypses(axes, ground, [level], ACCENT, "-")
        legend[f"isohypse Φ = {level**2:g}"] = Line2D([], [], color=ACCENT, linewidth=0.8)
    _names(axes, layer)
    across, up = (_wrapped(axes, label(title)) for title in plane.axis_titles())
    axes.set(
        xlim=(ground.low[0], ground.high[0]), ylim=(ground.low[1], ground.high[1]), xlabel=across, ylabel=up
    )
    if ground.outcomes == 2:
        axes.set_yticks([])
    elif not isinstance(axes, Axes3D):
        axes.set_aspect("equal")
    return legend


def _wrapped(axes: Axes, text: str) -> str:
    width = letters_across(axes, font_size())
    return "\n".join(textwrap.fill(line, width) for line in text.split("\n"))


def _lifted(axes: Axes, ground: Ground, points: Floats) -> Floats:
    """The places [..., 2], in 3-D with their gaps as heights."""
    if isinstance(axes, Axes3D):
        return np.concatenate([points, ground.gaps(points)[..., None]], axis=-1)
    return points


def _lines(axes: Axes, ground: Ground, lines: Floats, **look: Any) -> None:
    """Straight stretches [lines, 2, 2]. In 3-D they follow the surface."""
    if not len(lines):
        return
    if isinstance(axes, Axes3D):
        paths = np.linspace(lines[:, 0], lines[:, 1], 25, axis=1)
        axes.add_collection(Line3DCollection(_lifted(axes, ground, paths), zorder=2, **look), autolim=False)
    else:
        axes.add_collection(LineCollection(list(lines), zorder=2, **look), autolim=False)


def _stretches(ground: Ground, levels: Sequence[float]) -> Floats:
    return np.array([each.ends for level in levels for each in ground.isohypses(level)])


def _isohypses(axes: Axes, ground: Ground, levels: Sequence[float], colour: str, dashes: str) -> None:
    """Each is labelled once in each region, on its longest stretch."""
    _lines(axes, ground, _stretches(ground, levels), colors=colour, linewidths=0.7, linestyles=dashes)
    for level in levels:
        stretches = sorted(
            ground.inset(0.08).isohypses(level), key=lambda each: np.ptp(each.ends, axis=0).sum()
        )
        for ends in {each.outcome: each.ends for each in stretches}.values():
            place = _lifted(axes, ground, 0.15 * ends[0] + 0.85 * ends[1])
            text: Any = axes.text
            text(
                *place,
                f"{level:.3g}",
                size="small",
                color=colour,
                ha="center",
                va="center",
                path_effects=_HALO,
                zorder=5,
            )


def _heat(axes: Axes, ground: Ground) -> None:
    xs, ys = np.linspace(ground.low, ground.high, CELLS).T
    gaps = ground.gaps(np.stack(np.meshgrid(xs, ys), axis=-1))
    axes.imshow(
        gaps, GAP_COLOURS, vmin=0, origin="lower", extent=(xs[0], xs[-1], ys[0], ys[-1]), aspect="auto"
    )


def _relief(axes: Axes3D, layer: Layer) -> None:
    ground = layer.plane.ground
    frame = Bbox(np.array([ground.low, ground.high]))
    facets = []
    fills = []
    for at, (outcome, polygon) in enumerate(ground.facets()):
        inside = Path(np.vstack([polygon, polygon[:1]]), closed=True).clip_to_bbox(frame).vertices
        facets.append(_lifted(axes, ground, np.asarray(inside)))
        fills.append(to_rgba(layer.plane.outcomes.colours[outcome], 0.42 if at % 2 else 0.2))
    axes.computed_zorder = False
    axes.add_collection(Poly3DCollection(facets, facecolors=fills, linewidths=0, zorder=1), autolim=False)
    axes.set(zlim=(0, np.concatenate(facets)[:, 2].max()), zlabel="gap")
    axes.set_box_aspect((1, 0.8, 0.4), zoom=0.88)
    axes.view_init(48, -68)
    axes.grid(visible=False)
    axes.locator_params(nbins=4)


def _names(axes: Axes, layer: Layer) -> None:
    outcomes = layer.plane.outcomes
    ground = layer.plane.ground
    inner = ground.inset(0.015)
    names = layer.plane.names(letters_across(axes, 1.5 * font_size()))
    for name, colour, shares in zip(names, outcomes.colours, ground.name_places(), strict=False):
        place = _lifted(axes, ground, inner.low + np.array(shares) * (inner.high - inner.low))
        across = "left" if shares[0] < 0.2 else "right" if shares[0] > 0.8 else "center"
        look = {"ha": across, "va": "top" if shares[1] else "bottom", "path_effects": _HALO, "zorder": 6}
        text: Any = axes.text
        text(*place, label(name), size="large", weight="bold", color=colour, **look)


def _prompts(axes: Axes, layer: Layer, colours: Mapping[str, str], *, is_on_dark: bool) -> Legend:
    plane = layer.plane
    ground = plane.ground
    keys = np.array(layer.keys or [plane.outcomes.names[at] for at in plane.regions])
    colours = colours or dict(zip(plane.outcomes.names, plane.outcomes.colours, strict=False))
    fills = np.array([colours[key] for key in keys])
    area = float(np.clip(3500 / len(keys), 2, 22)) * (font_size() / 9) ** 2
    legend: Legend = {}

    def mark(chosen: Any, marker: str, size: float, **look: Any) -> None:
        places = _lifted(axes, ground, plane.points[chosen]).T
        extra = {"depthshade": False} if isinstance(axes, Axes3D) else {}
        scatter: Any = axes.scatter
        scatter(*places, s=size, marker=marker, zorder=3, rasterized=len(keys) > 5000, **look, **extra)

    unsure = plane.is_unsure
    _lines(axes, ground, plane.whiskers[unsure], colors=fills[unsure], linewidths=0.7, alpha=0.3)
    is_plain = plane.is_placed & ~plane.is_bound & ~unsure
    if layer.before:
        moves = plane.points - layer.before.points
        has_arrow = np.abs(moves / (ground.high - ground.low)).max(axis=1) > SHORTEST_ARROW
        arrow = {
            "angles": "xy",
            "scale_units": "xy",
            "scale": 1,
            "width": 0.0022,
            "headwidth": 5,
            "alpha": 0.8,
        }
        quiver: Any = axes.quiver
        if has_arrow.any():
            quiver(
                *layer.before.points[has_arrow].T,
                *moves[has_arrow].T,
                color=fills[has_arrow],
                zorder=3,
                **arrow,
            )
        is_plain &= ~has_arrow
    mark(is_plain, "o", area, c=fills[is_plain], edgecolors="white", linewidths=0.7 if is_on_dark else 0.3)
    for key, colour in colours.items():
        if count := int(((keys == key) & plane.is_placed).sum()):
            name = label(key, NAME_LENGTH)
            legend[name if len(axes.figure.axes) > 1 else f"{name} ({count:,})"] = _key("o", colour, colour)

    for name, chosen, marker in (
        ("an estimate, on its interval", unsure & ~plane.is_bound, "o"),
        ("only a bound, at the edge", plane.is_bound, "D"),
    ):
        if chosen.any():
            mark(chosen, marker, 0.8 * area, c="white", edgecolors=fills[chosen], linewidths=0.8)
            legend[name] = _key(marker, "white", MUTED)
    is_wrong = plane.is_placed & np.array(layer.is_wrong or False) & (not plane.outcomes.shows_right)
    if is_wrong.any():
        ring = "#ff5fa2" if is_on_dark else INK
        mark(
            is_wrong,
            "o",
            3.2 * area + 8,
            facecolors="none",
            edgecolors=ring,
            linewidths=0.7,
        )
        legend["wrong"] = _key("o", "none", ring, 9)
    return legend


def _key(marker: str, fill: str, edge: str, size: float = 5) -> Line2D:
    return Line2D([], [], linestyle="", marker=marker, markerfacecolor=fill, color=edge, markersize=size)
