"""The panels of `kdps compare`."""

from collections.abc import Iterator, Sequence

import numpy as np

from kdps.escaping import counted, visible
from kdps.paper.compare.findings import RunComparison
from kdps.paper.compare.outcome import Comparison
from kdps.paper.compare.pairs import Pair, answer_text
from kdps.paper.maps.heights import Surface, ceiling
from kdps.paper.maps.page import landscape, map_panel, places_of
from kdps.report.numbers import percent, ratio
from kdps.report.page.panels import page_of
from kdps.report.page.values import Column, Panel, column, json_numbers
from kdps.runner.summary import cut_off_notice
from kdps.store.manifest import Manifest

VERDICTS = {"changed": "#000000", "undecided": "#9aa5b1", "unchanged": "#ffffff", "failed": "#cc79a7"}


def comparison_panels(
    found: Comparison, surfaces: Sequence[Surface], shifts: Sequence[Surface]
) -> list[Panel]:
    """The shift to each later run, with the changed answers first, and then the runs on one colour scale."""
    top = ceiling(np.concatenate([surface.heights for surface in surfaces]))
    runs = [
        map_panel(surface) | {"name": visible(name), "top": top, "epsilon": found.epsilon}
        for surface, name in zip(surfaces, found.names, strict=True)
    ]
    return [*(_shift_panel(found, at, shift) for at, shift in enumerate(shifts)), *runs]


def _shift_panel(found: Comparison, at: int, shift: Surface) -> Panel:
    """The later run's points, which the page takes from that run's own panel, at the heights of their shifts."""
    numbers, first_panel = found.summary["comparisons"][at], len(found.pairs)
    before, after = visible(found.names[0]), visible(numbers["run"])
    pairs = [found.pairs[at][index] for index in found.common]
    failed = shift.run.prompts.take([result.index for result in shift.run.outlines if result.error])
    return (
        page_of(shift.run).heading((), found.epsilon)
        | landscape(shift)
        | {
            "name": f"{before} → {after}",
            "subject": "Comparison",
            "heading": f"{before} → {after}",
            "method": visible(_difference(found.runs[0].manifest, shift.run.manifest, numbers["warnings"])),
            "noun": "prompt",
            "whose": f" in {after}",
            "base": first_panel + at + 1,
            "compared": [first_panel, first_panel + at + 1],
            "points": places_of(shift),
            "tiles": [(name, f"{numbers[name]:,}") for name in ("changed", "unchanged", "undecided")],
            "findings": list(_findings(numbers, before, after)),
            "warnings": [visible(f"{name}: {notice}") for name, notice in _cut_off(found, at)],
            "sort": "Verdict",
            "colour": "Verdict",
            "columns": [
                *_pair_columns(found, pairs, len(failed), before, after),
                *page_of(shift.run).input_columns(
                    [*(pair.prompt for pair in pairs), *failed],
                    shift.view.columns,
                ),
            ],
        }
    )


def _pair_columns(
    found: Comparison, pairs: Sequence[Pair], failures: int, before: str, after: str
) -> list[Column]:
    verdicts, blank = [*(pair.verdict for pair in pairs), *["failed"] * failures], [None] * failures
    gaps = [pair.before.gap or 0.0 if pair.before else 0.0 for pair in pairs]
    columns = [
        column("Verdict", verdicts, main=True)
        | {
            "classes": list(VERDICTS.items()),
            "numbers": list(map(list(VERDICTS).index, verdicts)),
            "isVerdict": True,
        },
        column(f"Answer in {before}", [*(answer_text(pair.before) for pair in pairs), *blank], main=True),
        column(f"Answer in {after}", [*(answer_text(pair.after) for pair in pairs), *blank], main=True),
        column(f"Gap in {before}", [*(f"{gap:.3f} ({ratio(gap)}×)" for gap in gaps), *blank], main=True)
        | {"numbers": json_numbers([*gaps, *blank])},
    ]
    if found.of_traces:
        parts = [None if pair.part is None else pair.part + 1 for pair in pairs]
        there = [pair.parting["gap"] if pair.parting else None for pair in pairs]
        columns += (
            column("Part at token", [*parts, *blank]),
            column(f"Gap there in {before}", [*there, *blank]),
        )
    return columns


def _cut_off(found: Comparison, at: int) -> Iterator[tuple[str, str]]:
    for which in 0, at + 1:
        notice = cut_off_notice(found.runs[which], found.runs[which].outlines)
        if notice:
            yield found.names[which], notice


def _difference(first: Manifest, other: Manifest, warnings: Sequence[str]) -> str:
    """How the later run differs from the first."""
    if first.model != other.model:
        return "; ".join([f"The model is {other.model}, not {first.model}", *warnings]) + "."
    weights = first.fingerprint.get("weights"), other.fingerprint.get("weights")
    has_other_weights = (
        all(weights) and weights[0] != weights[1] and first.settings.dtype == other.settings.dtype
    )
    differences = [*(["the weights differ"] if has_other_weights else []), *warnings]
    if not differences:
        return f"Both runs are of {first.model}, with the same settings."
    return f"Both runs are of {first.model}. In the second, {'; '.join(differences)}."


def _findings(numbers: RunComparison, before: str, after: str) -> Iterator[str]:
    share = numbers["changed_share"]
    if share:
        yield (
            f"From {before} to {after}, the answer changed for {numbers['changed']:,} of "
            f"{counted(numbers['paired'], 'prompt')}: {percent(share['value'])}, with a 95% interval of "
            f"{percent(share['low'])} to {percent(share['high'])}."
        )
    if numbers["undecided"]:
        yield f"For {numbers['undecided']:,} more it is undecided: an answer is unproven, tied or missing."
    left_out = numbers["failed"] + numbers["unpaired"]
    if left_out:
        yield f"Left out: {counted(left_out, 'prompt')} that failed, or that only one run measured."
    gap = numbers["measures"].get("gap")
    if gap:
        yield (
            f"The mean gap went from {gap['before']:.3f} nats ({ratio(gap['before'])} times as likely) to "
            f"{gap['after']:.3f} ({ratio(gap['after'])} times), a change of {gap['low']:+.3f} to {gap['high']:+.3f}."
        )
