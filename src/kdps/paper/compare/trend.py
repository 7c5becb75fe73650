"""The picture of how each measure moves from run to run of a comparison."""

import numpy as np
from matplotlib.figure import Figure

from kdps.escaping import quoted
from kdps.paper.compare.findings import ComparisonSummary
from kdps.paper.compare.summary import TITLES, measure_table
from kdps.paper.options import Publishing
from kdps.report.figures import Picture, label, style

_COLOURS = ("#222222", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def trend_figure(summary: ComparisonSummary, look: Publishing) -> Figure:
    """Each number from run to run. A bar is the interval of the change from the first."""
    names = [summary["first"], *(comparison["run"] for comparison in summary["comparisons"])]
    records = list(measure_table(summary))
    groups = list(dict.fromkeys(record.group for record in records))[: len(_COLOURS)]
    with style():
        figure = Picture(figsize=look.inches or (10, 9), layout="constrained")
        titles = {"changed_share": "Share of answers changed", **TITLES}
        for at, (measure, title) in enumerate(titles.items()):
            axes = figure.add_subplot(3, 3, at + 1)
            for shift, (group, colour) in enumerate(zip(groups, _COLOURS, strict=False)):
                rows = [r for r in records if (r.group, r.measure) == (group, measure)]
                start = rows[0].before or 0.0
                value, low, high = (
                    start + np.array([0.0, *changes], dtype=float)
                    for changes in zip(*((row.change, row.low, row.high) for row in rows), strict=True)
                )
                xs = [run + 0.05 * (shift - len(groups) // 2) for run in range(len(names))]
                if any(row.change is not None for row in rows):
                    axes.plot(xs, value, "o-", color=colour, ms=3, lw=1)
                    axes.vlines(xs, low, high, color=colour, lw=1)
            axes.set_xticks(range(len(names)), [label(name, 20) for name in names], rotation=35, ha="right")
            axes.set_title(title, loc="left")
        key = figure.add_subplot(3, 3, 9)
        lines = [key.plot([], [], "o-", color=colour, ms=3)[0] for colour in _COLOURS[: len(groups)]]
        words = ["all prompts" if group is None else label(quoted(group, 24)) for group in groups]
        title = "Bars: 95% interval of the\nchange from the first run"
        key.legend(lines, words, loc="upper left", title=title)
        key.set_axis_off()
    return figure
