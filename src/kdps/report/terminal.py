"""A run's summary in the terminal."""

import statistics
from collections.abc import Collection, Iterator

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from kdps.analysis.summary import Summary, summarize
from kdps.report.entries import TRACE_KEY, entry
from kdps.store.columns import Levels
from kdps.store.run import Run
from kdps.store.text import describe, visible

FAILURES_SHOWN = 5


def print_summary(run: Run, top: int, levels: Levels) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    for part in _parts(run, summarize(run, levels), top, levels):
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


def _parts(run: Run, summary: Summary, top: int, levels: Levels) -> Iterator[RenderableType]:
    manifest = run.manifest
    yield Text.assemble((visible(manifest.model), "bold"), f"  {describe(manifest)}")
    counts = [f"{summary.exact:,} proven exact"]
    if summary.bounded:
        counts.append(f"{summary.bounded:,} bounded ({summary.best_proven:,} with the best response proven)")
    if summary.failed:
        counts.append(f"{len(summary.failed):,} failed")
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
        right, total = sum(summary.correct), len(summary.correct)
        yield f"The best response is the target for {right:,} of {total:,} ({right / total:.1%})."
    if summary.choice_mass is not None:
        yield f"The choices hold {summary.choice_mass:.1%} of the probability (median)."
    if summary.draws_needed:
        yield local_advice(summary.draws_needed, manifest.settings.eta, levels.delta)
    if summary.nearest and top:
        yield Text("\nNearest the boundary", "bold")
        if manifest.settings.level == "token":
            yield TRACE_KEY
        for result in summary.nearest[:top]:
            yield from ("", entry(run, result))
    if summary.failed:
        yield Text("\nFailed", "bold red")
        for result in summary.failed[:FAILURES_SHOWN]:
            yield f"  #{result.index}: {visible(result.error or '')}"
        if len(summary.failed) > FAILURES_SHOWN:
            yield f"  and {len(summary.failed) - FAILURES_SHOWN:,} more, which `kdps export` lists."
    for advice in summary.advice:
        yield Text.assemble(("\nHint: ", "yellow"), advice)
