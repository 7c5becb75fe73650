"""The picture of a boundary: regions by best response."""

import math
from collections.abc import Sequence
from colorsys import hsv_to_rgb
from itertools import chain, count

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from kdps.escaping import quoted
from kdps.paper.boundary.outcome import Boundary
from kdps.paper.boundary.regions import Regions, wording
from kdps.paper.boundary.summary import caption, measures
from kdps.report.figures import INK, Picture, label, style, write_below
from kdps.store.slices import Axis

# Paul Tol's light scheme, which stays distinct with the common kinds of colour blindness.
PALETTE = ("#77aadd", "#ee8866", "#eedd88", "#44bb99", "#ffaabb", "#99ddff", "#bbcc33", "#dddddd", "#aaaa00")
GOLDEN_TURN = 0.382  # Further hues lie this far apart on the colour wheel, so none comes twice.
MOST_KEYS = 16  # Answers in the legend. The report lists them all.
ROOMY = 0.012  # A region with this share of the picture has room for its name.
_BOX = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}


def boundary_figure(boundary: Boundary, epsilon: float | None) -> Figure:
    epsilons = _round_levels(boundary) if epsilon is None else [epsilon]
    summary = boundary.summary
    with style():
        figure = Picture(figsize=(7.4, 8.6) if boundary.regions else (7.8, 5), layout="constrained")
        axes = figure.add_subplot()
        if boundary.regions:
            keys = _plane(axes, boundary, boundary.regions, epsilons)
        else:
            keys = _line(axes, boundary, epsilons)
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
        heading = f"{label(boundary.run.manifest.model, 40)}, {boundary.run.view.describe()}"
        axes.set_title("\n".join([heading, *prompts]), loc="left", size=9)
        numbers = "; ".join(f"{name}: {value}" for name, value in measures(summary).items()).capitalize()
        drop = 22 if boundary.slice.kind == "plane" else 44
        write_below(axes, f"{numbers}. {caption(summary)}", 112, drop)
        figure.legend([*keys.values()], [*keys], loc="outside lower center", ncols=4, fontsize=8)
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
    """Up to three potentials whose gaps are round, and low enough to run along most borders."""
    gaps = boundary.regions.gaps if boundary.regions else [result.gap or 0.0 for result in boundary.results]
    levels = MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, max(float(np.quantile(gaps, 0.7)), 1e-3))
    return [float(gap) ** 2 for gap in levels[1:]]


def _plane(axes: Axes, boundary: Boundary, regions: Regions, epsilons: Sequence[float]) -> dict[str, Artist]:
    (left, right), (bottom, top) = (axis.limits for axis in boundary.slice.axes)
    xs = regions.xs
    ys = regions.ys
    colours = list(map(answer_colours(boundary).__getitem__, regions.names))
    image = np.array(list(map(to_rgb, colours)))[regions.labels]
    axes.pcolormesh(xs, ys, image, shading="nearest", rasterized=True)
    keys: dict[str, Artist] = {"boundary, Φ = 0": Line2D([], [], color=INK, lw=1.4)}
    if regions.smooth:
        for at, colour in enumerate(colours):
            axes.contourf(xs, ys, regions.lead(at), [0, regions.gaps.max() + 1], colors=[colour])
        lines = axes.contour(
            xs, ys, regions.gaps, np.sqrt(epsilons), colors=INK, linewidths=0.5, linestyles=":"
        )
        axes.clabel(lines, fmt=lambda gap: f"{gap**2:.3g}", fontsize=6)
        keys["isohypses, labelled with Φ"] = Line2D([], [], color=INK, lw=0.5, ls=":")
    axes.add_collection(LineCollection(regions.borders, colors=INK, linewidths=1.4, capstyle="round"))
    if regions.unproven.any():
        rows, columns = np.nonzero(regions.unproven)
        size = min(20, 6000 / regions.unproven.size)
        axes.scatter(xs[columns], ys[rows], size, INK, marker="x", linewidths=0.5, rasterized=True)
        keys["unproven"] = Line2D([], [], color=INK, marker="x", ls="")

    named = [region for region in regions.regions if region.share >= ROOMY]
    size = 9 if len(named) < 12 else 7
    for region in named:
        across = (region.x - left) / (right - left)
        up = (region.y - bottom) / (top - bottom)
        ha = _alignment(across, 0.05, "left", "right")
        va = _alignment(up, 0.02, "bottom", "top")
        text = label(quoted(regions.names[region.label], 26))
        axes.text(region.x, region.y, text, size=size, bbox=_BOX, zorder=6, ha=ha, va=va)
    shown = {region.label for region in named}
    unnamed = [at for at in dict.fromkeys(region.label for region in regions.regions) if at not in shown]
    keys |= {
        label(quoted(regions.names[at], 20)) + " (small)": Patch(color=colours[at])
        for at in unnamed[:MOST_KEYS]
    }
    if boundary.slice.kind == "plane":
        circle = {"boxstyle": "circle,pad=0.25", "facecolor": INK, "edgecolor": "white"}
        for name, spot in boundary.slice.anchors.items():
            mark = axes.text(spot.x, spot.y, name, ha="center", va="center", bbox=circle, zorder=7)
            mark.set(color="white", weight="bold")
        axes.set(aspect="equal")
    axes.set(xlim=(left, right), ylim=(bottom, top))
    return keys


def _alignment(share: float, margin: float, low: str, high: str) -> str:
    """How to align a name at this share of an axis, so that it stays inside the picture."""
    if share < margin:
        return low
    return high if share > 1 - margin else "center"


def _line(axes: Axes, boundary: Boundary, epsilons: Sequence[float]) -> dict[str, Artist]:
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
    for epsilon in (epsilon for epsilon in epsilons if math.sqrt(epsilon) < top):
        keys["isohypses, labelled with Φ"] = axes.axhline(math.sqrt(epsilon), color=INK, lw=0.5, ls=":")
        axes.text(1.005, math.sqrt(epsilon), f"{epsilon:.3g}", fontsize=7, va="center")
    axes.set(xlim=(0, 1), ylim=(0, top), xlabel="t, from A at 0 to B at 1", ylabel="Gap, in nats")
    return keys | {label(quoted(name, 20)): Patch(color=colours[name]) for name in list(colours)[:MOST_KEYS]}
