"""The panels of `kdps compare`."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from kdps.escaping import counted, visible
from kdps.paper.compare.findings import RunComparison
from kdps.paper.compare.outcome import Comparison
from kdps.paper.compare.pairs import Pair, answer_text
from kdps.paper.maps.heights import Surface, ceiling
from kdps.paper.maps.page import landscape, map_panel, results_on
from kdps.report.frames import Frame
from kdps.report.numbers import percent, ratio
from kdps.report.page.content import Column, Line, Mark, Panel, Part, Tile, Tone, column, texts
from kdps.report.page.listing import Listing
from kdps.report.page.panels import about, input_columns
from kdps.report.race import RaceView, gap_text
from kdps.report.summary import cut_off_notice
from kdps.store.manifest import Manifest
from kdps.store.records import RaceResult

VERDICTS = {"changed": "#000000", "undecided": "#9aa5b1", "unchanged": "#ffffff", "failed": "#cc79a7"}
MARKS: dict[str, tuple[str, Tone]] = {
    "changed": ("The answer is another.", "bad"),
    "undecided": ("An answer is unproven, tied or missing.", "doubt"),
    "unchanged": ("The answer is the same.", ""),
    "failed": ("It couldn't be measured.", "bad"),
}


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
    """The later run's prompts, at the heights of their shifts."""
    numbers, first_panel = found.summary["comparisons"][at], len(found.pairs)
    before, after = visible(found.names[0]), visible(numbers["run"])
    pairs, results = [found.pairs[at][index] for index in found.common], results_on(shift)
    page = cast(RaceView[RaceResult], shift.run.view)
    prompts = shift.run.prompts.take([result.index for result in results])
    verdicts = [*(pair.verdict for pair in pairs), *["failed"] * shift.run.failures]
    marks = [
        Mark(name, *meaning, name.__eq__) for name, meaning in MARKS.items() if name in {*verdicts, "changed"}
    ]
    page.listing = Listing(marks, Frame.of(shift.run.prompts.texts))
    columns = _pair_columns(found, pairs, verdicts, before, after)
    gaps = page.gap_column(results)
    gaps["name"] = f"Gap in {after}"
    cards = (
        [
            *texts({each["name"]: each["cells"][row] for each in columns[1:4]}),
            Part(f"All that follows is of {after}"),
            *page.whole_card(result, prompt),
        ]
        for row, (result, prompt) in enumerate(zip(results, prompts, strict=True))
    )
    return (
        about(shift.run.view)
        | page.listing.panel(
            list(page.listing.count(verdicts)), [each.index for each in results], prompts, cards
        )
        | landscape(shift)
        | {
            "name": f"{before} → {after}",
            "subject": "Comparison",
            "heading": f"{before} → {after}",
            "method": _difference(found.runs[0].manifest, shift.run.manifest, numbers["warnings"]),
            "epsilon": found.epsilon,
            "compared": [first_panel, first_panel + at + 1],
            "tiles": [Tile(f"{numbers[name]:,}", name) for name in ("changed", "unchanged", "undecided")],
            "lines": [
                *(Line([text]) for text in _findings(numbers, before, after)),
                *(Line([f"{name}: {notice}"], look="doubt") for name, notice in _cut_off(found, at)),
            ],
            "sorted": ("Verdict", "ascending"),
            "colour": "Verdict",
            "columns": [*columns[:4], gaps, *columns[4:], *input_columns(prompts, shift.view.columns)],
        }
    )


def _pair_columns(
    found: Comparison, pairs: Sequence[Pair], verdicts: Sequence[str], before: str, after: str
) -> list[Column]:
    blank = [None] * (len(verdicts) - len(pairs))
    gaps = [pair.before.gap or 0.0 if pair.before else 0.0 for pair in pairs]
    columns = [
        column("Verdict", verdicts),
        column(f"Answer in {before}", [*(answer_text(pair.before) for pair in pairs), *blank], main=True),
        column(f"Answer in {after}", [*(answer_text(pair.after) for pair in pairs), *blank], main=True),
        column(
            f"Gap in {before}",
            [*(gap_text(gap, found.runs[0].manifest) for gap in gaps), *blank],
            [*gaps, *blank],
            main=True,
        ),
    ]
    columns[0]["classes"] = list(VERDICTS.items())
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
        notice = cut_off_notice(found.runs[which].view, found.runs[which].outlines)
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
