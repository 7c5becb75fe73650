"""What `kdps compare` says."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from kdps.escaping import counted, quoted, visible
from kdps.paper.compare.findings import ComparisonSummary, Numbers, RunComparison
from kdps.paper.compare.outcome import PromptRow
from kdps.report.numbers import percent

TITLES = {
    "gap": "Mean gap, nats",
    "wells": "Share of wells",
    "roughness": "Roughness, nats",
    "relative_roughness": "Relative roughness",
    "spikes": "Share of spikes",
    "fragmentation": "Fragmentation",
}


def parts(summary: ComparisonSummary) -> Iterator[tuple[RunComparison, str | None, Numbers]]:
    """Each comparison with the numbers of all its prompts, and then with those of each group."""
    for comparison in summary["comparisons"]:
        yield comparison, None, comparison
        for group, numbers in comparison["groups"].items():
            yield comparison, group, numbers


class MeasureRow(NamedTuple):
    """A line of summary.csv."""

    run: str
    group: str | None
    paired: int
    measure: str
    before: float | None = None
    after: float | None = None
    change: float | None = None
    low: float | None = None
    high: float | None = None
    shuffled_before: float | None = None
    shuffled_after: float | None = None


def measure_table(summary: ComparisonSummary) -> Iterator[MeasureRow]:
    for comparison, group, numbers in parts(summary):
        row = partial(MeasureRow, comparison["run"], group, numbers["paired"])
        share = numbers["changed_share"]
        if share:
            yield row("changed_share", change=share["value"], low=share["low"], high=share["high"])
        else:
            yield row("changed_share")
        for name, change in numbers["measures"].items():
            yield row(name, **change) if change else row(name)


def count_line(numbers: Numbers) -> str:
    line = "{paired:,} paired: {changed:,} changed, {unchanged:,} unchanged, {undecided:,} undecided.".format(
        **numbers
    )
    share = numbers["changed_share"]
    if share:
        line += f" Share changed: {percent(share['value'])} ({percent(share['low'])} to {percent(share['high'])})."
    if numbers["failed"] or numbers["unpaired"]:
        line += " Left out: {failed:,} failed, {unpaired:,} not measured in both.".format(**numbers)
    if numbers["unanswered"]:
        line += f" Neither run has an answer for {numbers['unanswered']:,}."
    if numbers["unproven_gaps"]:
        line += f" Estimated, not proven: {counted(numbers['unproven_gaps'], 'gap')}."
    return line


def measure_rows(numbers: Numbers) -> Iterator[list[str]]:
    for name, values in numbers["measures"].items():
        if values:
            formats = "{before:.3f}", "{after:.3f}", "{change:+.3f}", "{low:+.3f} to {high:+.3f}"
            cells = [format.format(**values) for format in formats]
            shuffled = (
                "{shuffled_before:.3f}, {shuffled_after:.3f}".format(**values)
                if "shuffled_after" in values
                else ""
            )
            yield [TITLES[name], *cells, shuffled]


def print_comparison(summary: ComparisonSummary, prompts: list[PromptRow], top: int = 5) -> None:
    console, first = Console(highlight=False, markup=False, emoji=False), summary["first"]
    for comparison, group, numbers in parts(summary):
        name = comparison["run"]
        where = "" if group is None else f", where {visible(summary['by'] or '')} is {quoted(group, 60)}"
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


def _example(record: PromptRow, first: str, name: str) -> Iterator[str]:
    verdict, part, gap = (record.get(f"{name}: {key}") for key in ("verdict", "part", "part_gap"))
    yield f"{verdict:>9}  {visible(str(record['prompt']), 100)}"
    if verdict == "changed":
        before, after = (quoted(str(record[f"{run}: answer"] or ""), 100) for run in (first, name))
        yield f"{'':11}{before} → {after}"
    if isinstance(part, int) and gap is not None:
        token = f"token {part + 1:,}, {quoted(str(record[f'{name}: part_token']))}"
        yield f"{'':11}They part at {token}, where the first model's gap was {gap:.4f}."
