"""The picture of a boundary: regions by best response."""

import math
from collections.abc import Mapping, Sequence
from colorsys import hsv_to_rgb
from itertools import chain, count

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from kdps.errors import KdpsError
from kdps.escaping import quoted
from kdps.paper.boundary.cells import plain_cells
from kdps.paper.boundary.outcome import Boundary
from kdps.paper.boundary.regions import Regions, wording
from kdps.paper.boundary.summary import caption, measures
from kdps.paper.maps.layout import GAP_COLOURS, GAP_TITLE, drawn, headings, write_caption
from kdps.paper.options import MapKind, Publishing
from kdps.report.figures import INK, label
from kdps.store.slices import Axis

# Paul Tol's light scheme, which stays distinct with the common kinds of colour blindness.
PALETTE = ("#77aadd", "#ee8866", "#eedd88", "#44bb99", "#ffaabb", "#99ddff", "#bbcc33", "#dddddd", "#aaaa00")
GOLDEN_TURN = 0.382  # Further hues lie this far apart on the colour wheel, so none comes twice.
MOST_KEYS = 16  # Answers in the legend. The report lists them all.
ROOMY = 0.012  # A region with this share of the picture has room for its name.
_BOX = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
_CIRCLE = {"boxstyle": "circle,pad=0.25", "facecolor": INK, "edgecolor": "white"}
_ISOHYPSES = "isohypses, labelled with the gap in nats"


def boundary_figure(boundary: Boundary, epsilon: float | None, kind: MapKind, look: Publishing) -> Figure:
    regions = boundary.regions
    if kind != "contour" and (regions is None or min(regions.labels.shape) < 2):
        raise KdpsError(f"--kind {kind} needs a plane, which three prompts or two slots give. Leave it out.")
    levels = _round_levels(boundary) if epsilon is None else [math.sqrt(epsilon)]
    summary = boundary.summary
    with drawn(1, kind, look, (7.4, 8.5) if regions else (7.8, 4.7)) as (figure, (axes,)):
        if regions is None:
            keys = _line(axes, boundary, levels)
        elif isinstance(axes, Axes3D):
            keys = _relief(axes, boundary, regions)
        else:
            keys = _plane(axes, boundary, regions, levels, is_heat=kind == "heatmap")
        if boundary.slice.kind == "plane":
            axes.set(
                xlabel="from A towards B, where B is 1",
                ylabel="across that line towards C, in the same units",
            )
        for side, axis in zip((axes.xaxis, axes.yaxis), boundary.slice.axes, strict=False):
            if axis.values:
                positions, values = ticks(axis)
                side.set_ticks(positions, [label(value, 16) for value in values])
                side.set_label_text(label(axis.name, 40))
        if sum(len(text.get_text()) for text in axes.get_xticklabels()) > 80:
            axes.tick_params("x", labelrotation=30, labelsize=7)
        prompts = [label(prompt, 90) for prompt in boundary.slice.prompts]
        if boundary.slice.kind != "template":
            prompts = [f"{name}: {prompt}" for name, prompt in zip("ABC", prompts, strict=False)]
        heading = headings([boundary.run], look)[0].replace("\n", ", ")
        axes.set_title("\n".join(filter(None, [heading, *prompts])), loc="left", wrap=True)
        numbers = "; ".join(f"{name}: {value}" for name, value in measures(summary).items()).capitalize()
        write_caption(axes, f"{numbers}. {caption(summary)}", look, 44)
        figure.legend([*keys.values()], [*keys], loc="outside lower center", ncols=4, fontsize="small")
    return figure


def ticks(axis: Axis) -> tuple[list[float], list[str]]:
    step = math.ceil(len(axis.positions) / (11 if axis.continuous else 30))
    return axis.positions[::step], (axis.values or [])[::step]


def answer_colours(boundary: Boundary) -> dict[str, str]:
    """A colour of its own for each answer, the one with the largest share first."""
    names = [*(each["answer"] for each in boundary.summary["answers"]), *map(wording, boundary.results)]
    hues = (hsv_to_rgb(at * GOLDEN_TURN % 1, 0.35 + at % 3 * 0.15, 0.92 - at % 2 * 0.17) for at in count())
    return dict(zip(dict.fromkeys(names), chain(PALETTE, map(to_hex, hues)), strict=False))


def _round_levels(boundary: Boundary) -> list[float]:
    """Up to three gaps that are round, and low enough to run along most borders."""
    gaps = boundary.regions.gaps if boundary.regions else [result.gap or 0.0 for result in boundary.results]
    levels = MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, max(float(np.quantile(gaps, 0.7)), 1e-3))
    return list(map(float, levels[1:]))


def _plane(
    axes: Axes, boundary: Boundary, regions: Regions, levels: Sequence[float], *, is_heat: bool
) -> dict[str, Artist]:
    (left, right), (bottom, top) = (axis.limits for axis in boundary.slice.axes)
    xs = regions.xs
    ys = regions.ys
    colours = list(map(answer_colours(boundary).__getitem__, regions.names))
    if is_heat:
        heat = axes.pcolormesh(
            xs, ys, regions.gaps, cmap=GAP_COLOURS, vmin=0, shading="nearest", rasterized=True
        )
        axes.figure.colorbar(heat, ax=axes, shrink=0.7, label=GAP_TITLE)
    else:
        fills = np.array(list(map(to_rgb, colours)))
        axes.pcolormesh(xs, ys, fills[regions.labels], shading="nearest", rasterized=True)
        if regions.smooth:
            tiles = list(regions.cells.tiles[..., :2])
            own = fills[regions.cells.labels]
            axes.add_collection(
                PolyCollection(tiles, facecolors=own, edgecolors=own, linewidths=0.3, rasterized=True)
            )
    keys: dict[str, Artist] = {"boundary": Line2D([], [], color=INK, lw=1.4)}
    if regions.smooth:
        lines = axes.contour(xs, ys, regions.gaps, levels, colors=INK, linewidths=0.5, linestyles=":")
        axes.clabel(lines, fmt=lambda gap: f"{gap:.3g}", fontsize=6)
        keys[_ISOHYPSES] = Line2D([], [], color=INK, lw=0.5, ls=":")
    border = "white" if is_heat else INK
    axes.add_collection(LineCollection(regions.borders, colors=border, linewidths=1.4, capstyle="round"))
    if regions.unproven.any():
        rows, columns = np.nonzero(regions.unproven)
        size = min(20, 6000 / regions.unproven.size)
        axes.scatter(xs[columns], ys[rows], size, INK, marker="x", linewidths=0.5, rasterized=True)
        keys["unproven"] = Line2D([], [], color=INK, marker="x", ls="")

    named = [region for region in regions.regions if region.share >= ROOMY]
    font = "medium" if len(named) < 12 else "small"
    for region in named:
        across = (region.x - left) / (right - left)
        up = (region.y - bottom) / (top - bottom)
        ha = _alignment(across, 0.05, "left", "right")
        va = _alignment(up, 0.02, "bottom", "top")
        text = label(quoted(regions.names[region.label], 26))
        axes.text(region.x, region.y, text, size=font, bbox=_BOX, zorder=6, ha=ha, va=va)
    shown = {region.label for region in named}
    unnamed = [at for at in dict.fromkeys(region.label for region in regions.regions) if at not in shown]
    keys |= {
        label(quoted(regions.names[at], 20)) + " (small)": Patch(color=colours[at])
        for at in unnamed[:MOST_KEYS]
    }
    if boundary.slice.kind == "plane":
        for name, spot in boundary.slice.anchors.items():
            mark = axes.text(spot.x, spot.y, name, ha="center", va="center", bbox=_CIRCLE, zorder=7)
            mark.set(color="white", weight="bold")
        axes.set(aspect="equal")
    axes.set(xlim=(left, right), ylim=(bottom, top))
    return keys


def _relief(axes: Axes3D, boundary: Boundary, regions: Regions) -> dict[str, Artist]:
    """The measured gaps as hills, each in its answer's colour. The boundary is the valleys' floor."""
    colours = answer_colours(boundary)
    plain = plain_cells(regions.xs, regions.ys, regions.labels, regions.gaps)
    tiles = np.concatenate([plain.tiles, regions.cells.tiles])
    fills = np.array([to_rgb(colours[name]) for name in regions.names])[
        np.append(plain.labels, regions.cells.labels)
    ]
    fills *= 0.65 + 0.35 * np.sqrt(
        tiles[..., 2].mean(axis=1, keepdims=True) / regions.gaps.max()
    )  # Dark is low.
    axes.computed_zorder = False
    hills = Poly3DCollection(
        tiles, facecolors=fills, edgecolors=fills, linewidths=0.2, rasterized=True, zorder=1
    )
    axes.add_collection(hills, autolim=False)
    axes.set(xlim=regions.xs[[0, -1]], ylim=regions.ys[[0, -1]])
    for name, spot in boundary.slice.anchors.items() if boundary.slice.kind == "plane" else ():
        height = boundary.result_at(spot).gap or 0.0
        axes.text(
            spot.x, spot.y, height, name, ha="center", color="white", weight="bold", bbox=_CIRCLE, zorder=7
        )
    axes.set(zlim=(0, regions.gaps.max()), zlabel="gap, in nats")
    axes.set_box_aspect((1, 1, 0.3))
    axes.view_init(58, -75)
    return _answer_keys(colours)


def _answer_keys(colours: Mapping[str, str]) -> dict[str, Artist]:
    return {label(quoted(name, 20)): Patch(color=colours[name]) for name in list(colours)[:MOST_KEYS]}


def _alignment(share: float, margin: float, low: str, high: str) -> str:
    """How to align a name at this share of an axis, so that it stays inside the picture."""
    if share < margin:
        return low
    return high if share > 1 - margin else "center"


def _line(axes: Axes, boundary: Boundary, levels: Sequence[float]) -> dict[str, Artist]:
    colours = answer_colours(boundary)
    for start, end, name in boundary.spans:
        axes.axvspan(start, end, color=colours[name], lw=0)
        if end - start > 0.02:
            text = label(quoted(name, 30))
            turn = 90 if end - start < len(text) / 85 else 0
            middle = (start + end) / 2
            across = axes.get_xaxis_transform()
            axes.text(
                middle, 0.97, text, bbox=_BOX, size=8, transform=across, ha="center", va="top", rotation=turn
            )
    for _, end, _ in boundary.spans[:-1]:
        axes.axvline(end, color=INK, lw=0.8)
    xs = np.array([spot.x for spot in boundary.slice.spots])
    gaps = np.array([result.gap for result in boundary.results], dtype=float)
    top = 1.35 * (np.nan_to_num(gaps).max() or 1)
    marks = ".-" if boundary.slice.axes[0].continuous else "o"
    keys: dict[str, Artist] = {"gap": axes.plot(xs, gaps, marks, color=INK, ms=3, lw=1)[0]}
    unproven = np.array([not result.is_proven for result in boundary.results])
    if unproven.any():
        keys["unproven"] = axes.plot(xs[unproven], np.nan_to_num(gaps[unproven]), "x", color=INK)[0]
    for level in (level for level in levels if level < top):
        keys[_ISOHYPSES] = axes.axhline(level, color=INK, lw=0.5, ls=":")
        axes.text(1.005, level, f"{level:.3g}", fontsize=7, va="center")
    axes.set(xlim=(0, 1), ylim=(0, top), xlabel="t, from A at 0 to B at 1", ylabel="Gap, in nats")
    return keys | _answer_keys(colours)
