"""A run's summary in the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from kdps.escaping import quoted, visible
from kdps.options.groups import Thresholds
from kdps.report.answers import target_text
from kdps.report.findings import findings, preface
from kdps.report.frames import Frame
from kdps.report.numbers import is_tie
from kdps.report.run import Run
from kdps.report.summary import Summary
from kdps.report.view import Row
from kdps.store.records import RaceResult, Result


def print_summary(run: Run, top: int, thresholds: Thresholds) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    for part in _parts(run, Summary(run.view, top, thresholds.epsilon), top, thresholds):
        console.print(part)


def _parts(run: Run, summary: Summary, top: int, thresholds: Thresholds) -> Iterator[RenderableType]:
    manifest = run.manifest
    yield Text.assemble((visible(manifest.model), "bold"), f"  {run.view.describe()}")
    yield from preface(run.view, summary)
    for at, finding in enumerate(findings(run.view, summary, thresholds)):
        yield finding.text if at else Text(f"\n{finding.text}", "bold")

    if summary.spread:
        spread = Table("Gap in nats", *summary.spread, box=None, pad_edge=False)
        spread.add_row("", *(f"{gap:.3f}" for gap in summary.spread.values()))
        yield from ("", spread)
        yield f"Ties (under the tolerance of {manifest.tolerance:g} nats): {summary.ties:,}"
    if summary.epsilon is not None:
        strata = summary.strata
        yield (
            f"At ε = {summary.epsilon:g}: {strata['well']:,} in the well, {strata['isohypse']:,} on the isohypse, "
            f"{strata['barrier']:,} on the barrier, {strata['undecided']:,} undecided."
        )
    if summary.wrong and top:
        yield from _most_often_wrong(run, summary.wrong[:top])
    if summary.nearest:
        yield Text(f"\n{run.view.heading}", "bold")
        frame = Frame.of(run.prompts.texts)
        if frame.start or frame.end:
            yield Text("The lines that all prompts share are left out.", "dim")
        legend = run.view.legend()
        if legend:
            yield Text.assemble(*legend)
        for result in summary.nearest:
            yield from ("", entry(run, result, frame))
    if summary.failed:
        yield Text("\nFailed", "bold red")
        for result in summary.failed:
            yield f"  #{result.index}: {visible(result.error or '')}"
        if run.failures > len(summary.failed):
            yield f"  and {run.failures - len(summary.failed):,} more, which `kdps export` lists."
    for advice in summary.advice():
        yield Text.assemble(("\nHint: ", "yellow"), advice.text)


def _most_often_wrong(run: Run, results: Sequence[RaceResult]) -> Iterator[RenderableType]:
    yield Text("\nMost often wrong", "bold")
    frame = Frame.of(run.prompts.texts)
    for result in results:
        prompt = run.prompts[result.index]
        wanted = target_text(run.manifest, prompt) or ""
        yield f"  #{result.index} {visible(frame.inside(prompt.text), 100)}"
        given = "no answer" if result.best is None else quoted(result.best, 120)
        yield Text(f"     target  {visible(wanted, 120)}\n     reply   {given}", "dim")


THOUGHT_END = 70  # Characters shown of each end of a long thought.


def entry(run: Run, result: Result, frame: Frame) -> Table:
    """The gap and the prompt, and under them the rows that the run's question gives."""
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", min_width=10, no_wrap=True)
    table.add_column(overflow="fold")
    own_lines = frame.inside(run.prompts[result.index].text)
    prompt = [(f"#{result.index} ", "dim"), (visible(own_lines, 160), "bold")]
    head = Row(_gap_text(run.view.deciding_gap(result), run.manifest.tolerance), prompt, "bold")
    thought = [Row("thought", _abridged(result.thought))] if result.thought else []
    for name, text, style in head, *thought, *run.view.rows(result):
        table.add_row(Text(name, style), Text(text) if isinstance(text, str) else Text.assemble(*text))
    return table


def _gap_text(gap: float | None, tolerance: float) -> str:
    if gap is None:
        return ""
    return "tie" if is_tie(gap, tolerance) else f"gap {gap:.4f}"


def _abridged(thought: str) -> str:
    is_long = len(thought) > 3 * THOUGHT_END
    return quoted(f"{thought[:THOUGHT_END]} … {thought[-THOUGHT_END:]}" if is_long else thought)
