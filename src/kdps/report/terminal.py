"""A run's summary in the terminal."""

from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from kdps.analysis.summary import Summary, summarize
from kdps.report.text import visible
from kdps.store.records import Result
from kdps.store.run import Run

FAILURES_SHOWN = 5


def print_summary(run: Run, top: int) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    for part in _parts(run, summarize(run), top):
        console.print(part)


def describe(run: Run) -> str:
    """The settings that a reader needs to make sense of the gaps."""
    settings = run.manifest.settings
    method = "exact search" if settings.method == "exact" else f"K = {settings.k:,}, top-p {settings.top_p:g}"
    return f"{method}, up to {settings.max_new_tokens} new tokens, {settings.dtype}"


def _parts(run: Run, summary: Summary, top: int) -> Iterator[RenderableType]:
    manifest = run.manifest
    yield Text.assemble((visible(manifest.model), "bold"), f"  {describe(run)}")
    counts = [f"{summary.exact:,} proven exact"]
    if summary.bounded:
        counts.append(f"{summary.bounded:,} bounded ({summary.best_proven:,} with the best response proven)")
    if summary.failed:
        counts.append(f"{len(summary.failed):,} failed")
    if summary.missing:
        counts.append(f"{summary.missing:,} not measured yet (the same `kdps measure` resumes)")
    yield f"{manifest.prompt_count:,} prompt{'s' * (manifest.prompt_count != 1)}: {', '.join(counts)}."

    if summary.spread:
        spread = Table("Gap in nats", *summary.spread, box=None, pad_edge=False)
        spread.add_row("", *(f"{gap:.3f}" for gap in summary.spread.values()))
        yield from ("", spread)
        yield f"Ties (under the tolerance of {manifest.tolerance:g} nats): {summary.ties:,}"
    if summary.nearest and top:
        yield Text("\nNearest the boundary", "bold")
        for result in summary.nearest[:top]:
            yield from ("", _entry(run, result))
    if summary.failed:
        yield Text("\nFailed", "bold red")
        for result in summary.failed[:FAILURES_SHOWN]:
            yield f"  #{result.index}: {visible(result.error or '')}"
        if len(summary.failed) > FAILURES_SHOWN:
            yield f"  and {len(summary.failed) - FAILURES_SHOWN:,} more, which `kdps export` lists."
    for advice in summary.advice:
        yield Text.assemble(("\nHint: ", "yellow"), advice)


def _entry(run: Run, result: Result) -> Table:
    gap = result.gap or 0.0
    shared = result.fork_prefix or ""
    entry = Table.grid(padding=(0, 2))
    entry.add_column(justify="right", min_width=10, no_wrap=True)
    entry.add_column(overflow="fold")
    entry.add_row(
        Text("tie" if gap < run.manifest.tolerance else f"gap {gap:.4f}", "bold"),
        Text.assemble((f"#{result.index} ", "dim"), (visible(run.prompts[result.index].text, 160), "bold")),
    )
    entry.add_row(Text("best", "dim"), _response(result.best, shared, result.fork_best, "cyan"))
    entry.add_row(
        Text("runner-up", "dim"), _response(result.runner_up, shared, result.fork_runner_up, "magenta")
    )
    tokens = f'"{visible(result.fork_best or "")}" or "{visible(result.fork_runner_up or "")}"'
    entry.add_row(Text("part at", "dim"), Text(f"token {(result.fork or 0) + 1}: {tokens}"))
    if result.status == "bounded":
        interval = f"the true gap is between {result.gap_low:.4f} and {result.gap_high:.4f}"
        entry.add_row(Text("unproven", "yellow"), Text(interval))
    return entry


def _response(response: str | None, shared: str, token: str | None, colour: str) -> Text:
    """With the token where it parts from its rival in colour."""
    text = Text(f'"{visible(response or "")}"')
    start = 1 + len(visible(shared.rstrip("\ufffd")))
    text.stylize(f"bold {colour}", start, start + len(visible(token or "")))
    return text
