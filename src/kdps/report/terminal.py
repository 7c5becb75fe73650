"""A run's summary in the terminal."""

import statistics
from collections.abc import Collection, Iterator

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from kdps.analysis.runs.columns import Levels
from kdps.analysis.summary import Summary
from kdps.escaping import describe, visible
from kdps.report.entries import TRACE_KEY, entry
from kdps.store.reader import Run


def print_summary(run: Run, top: int, levels: Levels) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    for part in _parts(run, Summary(run, levels, top), levels):
        console.print(part)


def local_advice(needed: Collection[int | None], eta: float | None, delta: float) -> str:
    """The K that the local bound asks for, from that of each prompt."""
    ks = [k for k in needed if k is not None]
    advice = f"Local bound (gap within {eta:g} nats, with probability {1 - delta:.4g}):"
    if ks:
        advice += f" K = {statistics.median_high(ks):,} suffices for half of {len(ks):,} prompts, {max(ks):,} for all."
    if len(ks) < len(needed):
        advice += f" For {len(needed) - len(ks):,} no K does, since the sampler can't reach both responses."
    return advice


def _parts(run: Run, summary: Summary, levels: Levels) -> Iterator[RenderableType]:
    manifest = run.manifest
    yield Text.assemble((visible(manifest.model), "bold"), f"  {describe(manifest)}")
    exact, bounded, failed = (summary.statuses[status] for status in ("exact", "bounded", "error"))
    counts = [f"{exact:,} proven exact"]
    if bounded:
        counts.append(f"{bounded:,} bounded ({summary.best_proven:,} with the best response proven)")
    if failed:
        counts.append(f"{failed:,} failed")
    if summary.missing:
        counts.append(f"{summary.missing:,} not measured yet (the same command resumes)")
    yield f"{manifest.prompt_count:,} prompt{'s' * (manifest.prompt_count != 1)}: {', '.join(counts)}."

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
    if summary.correct:
        right, total = summary.correct[True], summary.correct.total()
        yield f"The best response is the target for {right:,} of {total:,} ({right / total:.1%})."
    if summary.choice_mass is not None:
        yield f"The choices hold {summary.choice_mass:.1%} of the probability (median)."
    if summary.draws_needed:
        yield local_advice(summary.draws_needed, manifest.settings.eta, levels.delta)
    if summary.nearest:
        yield Text("\nNearest the boundary", "bold")
        if manifest.settings.level == "token":
            yield TRACE_KEY
        for result in summary.nearest:
            yield from ("", entry(run, result))
    if summary.failed:
        yield Text("\nFailed", "bold red")
        for result in summary.failed:
            yield f"  #{result.index}: {visible(result.error or '')}"
        if failed > len(summary.failed):
            yield f"  and {failed - len(summary.failed):,} more, which `kdps export` lists."
    for advice in summary.advice():
        yield Text.assemble(("\nHint: ", "yellow"), advice)
