"""What `kdps compare` says and draws."""

import math
from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from kdps.escaping import quoted, visible
from kdps.report.figures import Picture, label, style

TITLES = {
    "gap": "Mean gap, nats",
    "wells": "Share of wells",
    "roughness": "Roughness, nats",
    "relative_roughness": "Relative roughness",
    "spikes": "Share of spikes",
    "fragmentation": "Fragmentation",
}
_COLOURS = ("#222222", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def parts(summary: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str | None, dict[str, Any]]]:
    """Each comparison with the numbers of all its prompts, and then with those of each group."""
    for comparison in summary["comparisons"]:
        for group, numbers in {None: comparison, **comparison["groups"]}.items():
            yield comparison, group, numbers


def measure_table(summary: dict[str, Any]) -> list[dict[str, Any]]:
    blank = dict.fromkeys(["before", "after", "change", "low", "high", "shuffled_before", "shuffled_after"])
    records = []
    for comparison, group, numbers in parts(summary):
        share = dict(numbers["changed_share"] or {"value": None})
        for name, values in {
            "changed_share": {"change": share.pop("value"), **share},
            **numbers["measures"],
        }.items():
            named = {"run": comparison["run"], "group": group, "paired": numbers["paired"], "measure": name}
            records.append(named | blank | (values or {}))
    return records


def count_line(numbers: dict[str, Any]) -> str:
    line = "{paired:,} paired: {changed:,} changed, {unchanged:,} unchanged, {undecided:,} undecided.".format(
        **numbers
    )
    if share := numbers["changed_share"]:
        line += " Share changed: {value:.1%} ({low:.1%} to {high:.1%}).".format(**share)
    if numbers["failed"] or numbers["unpaired"]:
        line += " Left out: {failed:,} failed, {unpaired:,} not measured in both.".format(**numbers)
    if numbers["unproven_gaps"]:
        line += " {unproven_gaps:,} gaps are estimates.".format(**numbers)
    return line


def measure_rows(numbers: dict[str, Any]) -> Iterator[list[str]]:
    for name, values in numbers["measures"].items():
        if values:
            cells = "{before:.3f}|{after:.3f}|{change:+.3f}|{low:+.3f} to {high:+.3f}".format(**values).split(
                "|"
            )
            shuffled = (
                "{shuffled_before:.3f}, {shuffled_after:.3f}".format(**values)
                if "shuffled_after" in values
                else ""
            )
            yield [TITLES[name], *cells, shuffled]


def print_comparison(summary: dict[str, Any], prompts: list[dict[str, Any]], top: int = 5) -> None:
    console, first = Console(highlight=False, markup=False, emoji=False), summary["first"]
    for comparison, group, numbers in parts(summary):
        name = comparison["run"]
        where = "" if group is None else f", where {visible(summary['by'])} is {quoted(group, 60)}"
        console.print(
            Text(f"{visible(first)} → {visible(name)}{where}", "bold"), count_line(numbers), sep="\n"
        )
        titles = "Before", "After", "Change", "95% interval", "Shuffled"
        table = Table("", *(Column(title, justify="right") for title in titles), box=None, pad_edge=False)
        for row in measure_rows(numbers):
            table.add_row(*row)
        if table.row_count:
            console.print(table)
        if group is None:
            for verdict in "changed", "unpaired":
                for record in [record for record in prompts if record[f"{name}: verdict"] == verdict][:top]:
                    console.print(*_example(record, first, name), sep="\n")
        console.print()
    console.print(f"Wells are at ε = {summary['epsilon']:g}. Shapes need 20 distinct prompts.")


def _example(record: dict[str, Any], first: str, name: str) -> Iterator[str]:
    yield f"{record[f'{name}: verdict']:>9}  {visible(record['prompt'], 100)}"
    if record[f"{name}: verdict"] == "changed":
        yield f"{'':11}{quoted(record[f'{first}: answer'], 100)} → {quoted(record[f'{name}: answer'], 100)}"
    if (gap := record.get(f"{name}: part_gap")) is not None:
        token = f"token {record[f'{name}: part'] + 1:,}, {quoted(record[f'{name}: part_token'])}"
        yield f"{'':11}They part at {token}, where the first model's gap was {gap:.4f}."


def trend_figure(summary: dict[str, Any]) -> Figure:
    """Each number from run to run. A bar is the interval of the change from the first."""
    names = [summary["first"], *(comparison["run"] for comparison in summary["comparisons"])]
    records = measure_table(summary)
    groups = list(dict.fromkeys(record["group"] for record in records))[: len(_COLOURS)]
    with style():
        figure = Picture(figsize=(12, 6.4), layout="constrained")
        for at, (measure, title) in enumerate(
            {"changed_share": "Share of answers changed", **TITLES}.items()
        ):
            axes = figure.add_subplot(2, 4, at + 1)
            for shift, (group, colour) in enumerate(zip(groups, _COLOURS, strict=False)):
                rows = [r for r in records if (r["group"], r["measure"]) == (group, measure)]
                start = rows[0]["before"] or 0.0
                value, low, high = (
                    [start, *(math.nan if row[key] is None else start + row[key] for row in rows)]
                    for key in ("change", "low", "high")
                )
                xs = [run + 0.05 * (shift - len(groups) // 2) for run in range(len(names))]
                if any(row["change"] is not None for row in rows):
                    axes.plot(xs, value, "o-", color=colour, ms=3, lw=1)
                    axes.vlines(xs, low, high, color=colour, lw=1)
            axes.set_xticks(range(len(names)), [label(name, 20) for name in names], rotation=35, ha="right")
            axes.set_title(title, loc="left")
        key = figure.add_subplot(2, 4, 8)
        lines = [key.plot([], [], "o-", color=colour, ms=3)[0] for colour in _COLOURS[: len(groups)]]
        words = ["all prompts" if group is None else label(quoted(group, 24)) for group in groups]
        key.legend(
            lines, words, loc="upper left", title="Bars: 95% interval of the\nchange from the first run"
        )
        key.set_axis_off()
    return figure
