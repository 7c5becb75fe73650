"""What `kdps converge` draws and says."""

from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from kdps.arrays import Floats
from kdps.escaping import counted
from kdps.paper.converge.outcome import Convergence, TableRow, mean
from kdps.questions.measure.error_bounds import local_advice
from kdps.report.blocks import Block, Section, Sentence, Table
from kdps.report.figures import ACCENT, INK, MUTED, Picture, label, style
from kdps.report.numbers import percent

BLUE = "#0072b2"
LINEAR_UNDER = 0.01  # The axes are logarithmic from here up, so that they can show 0.


def convergence_figures(found: Convergence) -> dict[str, Figure]:
    figures: dict[str, Figure] = {}
    with style():
        for name, draw in ("potential", _potential), ("error", _error), ("concentration", _concentration):
            figures[name] = figure = Picture(figsize=(7.6, 4.8), layout="constrained")
            axes = figure.add_subplot()
            axes.set_xscale("log")
            draw(axes, found)
            axes.set_xticks(found.ks, [f"{k:,}" for k in found.ks], fontsize=8)
            axes.xaxis.set_minor_locator(NullLocator())
            axes.grid(color="#eeeeee")
            axes.set_xlabel("Draws, K")
            settings = found.run.view.describe(f"top-p {found.settings.top_p:g}")
            axes.set_title(
                f"{label(found.run.manifest.model, 50)}, {settings}\n{_references(found)}", loc="left"
            )
            figure.legend(loc="outside lower center", ncols=4, fontsize=8)
    return figures


def verdict(found: Convergence) -> str:
    accuracy = found.accuracy
    lines = [_references(found) + "."]
    wanted = f"{1 - accuracy.delta:.4g} of the estimates within {accuracy.error:g} nats² of the reference"
    if found.recommended is None:
        lines.append(
            f"No K up to {found.ks[-1]:,} keeps {wanted}. Use the exact method, or raise -k or --top-p."
        )
    else:
        lines.append(f"Recommended: -k {found.recommended}, from which on these runs keep {wanted}.")
    if not found.exact.all():
        lines.append(
            "Against the largest K, errors look smaller than they are. A larger --budget proves more."
        )
    if found.draws_needed:
        lines.append(local_advice(found.draws_needed.values(), accuracy.eta, accuracy.delta))
    left_out = found.run.manifest.prompt_count - len(found.reference)
    if left_out:
        lines.append(
            f"Left out: {left_out:,} without a reference, of which {found.failed:,} failed. "
            "`kdps show` on the folder `reference` says why."
        )
    return "\n".join(lines)


def convergence_blocks(summary: Sequence[TableRow], verdict: str) -> list[Block]:
    rows = []
    for row in summary:
        error = "" if row["mean_error"] is None else f"{row['mean_error']:.4f}"
        shares = [percent(float(row[name] or 0), 0) for name in ("null_share", "within_error")]
        rows.append([f"{row['k']:,}", error, *shares])
    table = Table(["K", "Mean error", "Null", "Within the wanted error"], rows)
    return [table, Section([Sentence(line) for line in verdict.splitlines()])]


def _references(found: Convergence) -> str:
    count = len(found.exact)
    exact = int(found.exact.sum())
    rest = f", K = {found.ks[-1]:,} for {count - exact:,}" if exact < count else ""
    sizes = f"{counted(count, 'prompt')}, {counted(found.accuracy.repeats, 'repeat')}"
    return f"{sizes}. Reference: exact for {exact:,}{rest}"


def _potential(axes: Axes, found: Convergence) -> None:
    _prompt_lines(axes, found, found.potentials)
    for name, chosen, marker in ("exact value", found.exact, "<"), ("largest K", ~found.exact, "x"):
        if chosen.any():
            values = found.reference[chosen]
            axes.plot(np.full(len(values), found.ks[-1] * 1.35), values, marker, color=INK, ms=4, label=name)
    _logarithmic(axes, "Estimated potential, in nats²")


def _error(axes: Axes, found: Convergence) -> None:
    _prompt_lines(axes, found, found.errors)
    if found.settings.all_samples:
        delta = found.accuracy.delta
        for name, bound, line in [
            (f"Theorem 4.6, δ = {delta:g}", found.paper_bound(lambda paper: paper.error(delta)), "--"),
            ("Theorem 4.7", found.paper_bound(lambda paper: paper.expected_error), ":"),
        ]:
            axes.plot(found.ks, mean(bound), line, color=INK, label=f"{name} (mean)")
    if found.recommended is not None:
        axes.axvline(
            found.recommended, color=MUTED, lw=0.8, label=f"K for an error of {found.accuracy.error:g}"
        )
    _logarithmic(axes, "Absolute error of the potential, in nats²")


def _concentration(axes: Axes, found: Convergence) -> None:
    levels = found.accuracy.lambdas
    for level, colour in zip(
        levels, matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(levels))), strict=True
    ):
        axes.plot(found.ks, found.chance_above(level), "o-", color=colour, ms=3, label=f"λ = {level:g}")
        if found.settings.all_samples:
            axes.plot(found.ks, found.paper_chance_above(level), ":", color=colour)
    if found.settings.all_samples:
        axes.plot([], [], ":", color=INK, label="Corollary 4.8 (mean)")
    axes.set(ylim=(-0.02, 1.02), ylabel="Chance of an error above λ, or a null estimate")
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _prompt_lines(axes: Axes, found: Convergence, values: Floats) -> None:
    alpha = float(np.clip(2 / len(values) ** 0.6, 0.03, 0.8))
    lines = axes.plot(found.ks, mean(values, 1).T, "o-", color=BLUE, alpha=alpha, lw=0.7, ms=2)
    lines[0].set_label("a prompt's mean")
    axes.plot(found.ks, mean(values), color=ACCENT, lw=2, label="mean of all")


def _logarithmic(axes: Axes, title: str) -> None:
    axes.set_yscale("symlog", linthresh=LINEAR_UNDER, linscale=0.5)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.set_ylim(-LINEAR_UNDER / 5, max(axes.dataLim.y1, LINEAR_UNDER) * 1.5)
    axes.set_ylabel(title)
