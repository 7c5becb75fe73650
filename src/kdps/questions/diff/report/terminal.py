"""The findings of `kdps diff` in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from kdps.escaping import counted, quoted, visible
from kdps.questions.diff.cases import DiffRow
from kdps.questions.diff.figures import DiffSummary
from kdps.questions.diff.leaks import leak_lines
from kdps.questions.diff.report.wording import (
    about_sampling,
    change_in,
    described,
    grids,
    headline,
    replies_of,
    rows_to_read,
    short_names,
)
from kdps.questions.diff.report.words import marked, pieces_of
from kdps.report.page.build import REPORT

EXAMPLES = 3


def print_diff(summary: DiffSummary, prompts: Sequence[DiffRow], out: Path) -> None:
    console, noise = Console(highlight=False, markup=False, emoji=False), summary["noise"]
    names = list(map(visible, short_names(summary)))
    heads = [name.replace(",", ",\n") for name in names]
    console.print(Text.assemble((visible(summary["model"]), "bold"), f": {described(noise)}"), soft_wrap=True)
    if not about_sampling(summary):
        console.print(
            "These are greedy replies. For sampled ones, give --max-drop or --mean-width.", soft_wrap=True
        )
    if summary["rule"]:
        console.print(summary["rule"], soft_wrap=True)
    for grid in grids(summary):
        count = counted((noise if grid.group is None else noise["groups"][grid.group])["prompts"], "prompt")
        if grid.group is not None:
            console.print(Text(f"\nWhere {visible(summary['by'] or '')} is {quoted(grid.group, 60)}", "bold"))
        columns = (Column(name, justify="right", overflow="fold") for name in (*heads, "Noise floor"))
        table = Table(Column(count, no_wrap=True), *columns, box=None, pad_edge=False)
        for cells in grid.rows:
            table.add_row(*cells)
        console.print(table)
    if about_sampling(summary):
        console.print(Text(about_sampling(summary) or "", "dim"))
    for name, rival in zip(names, summary["comparisons"], strict=True):
        console.print(Text.assemble("\n", (name, "bold"), f": {described(rival)}"), soft_wrap=True)
        for change in rival["changes"]:
            console.print(f"  {change['option']}: {visible(marked(pieces_of(change)), 600)}", soft_wrap=True)
        if rival["sampler"]:
            console.print(f"  {rival['sampler']}", soft_wrap=True)
        for line in leak_lines(rival["leaks"]):
            console.print(f"  {line}", soft_wrap=True)
        for warning in rival["warnings"]:
            console.print(Text.assemble(("  Note: ", "yellow"), visible(warning)), soft_wrap=True)
        for row in rows_to_read(rival, prompts)[:EXAMPLES]:
            console.print(
                f"  #{row['index']} {headline(row)}: {change_in(row, summary['answer'])}", soft_wrap=True
            )
            console.print(Text(f"    prompt  {visible(row['prompt'], 66)}", "dim"), soft_wrap=True)
            for label, text in replies_of(row).items():
                console.print(Text(f"    {label:6}  {visible(text)}", "dim"), soft_wrap=True)
    console.print(
        f"\nWrote {visible(str(out / REPORT))}, with summary.md and prompts.csv beside it.", soft_wrap=True
    )
