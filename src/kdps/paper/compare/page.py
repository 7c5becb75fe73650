"""The panels of `kdps compare`."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from kdps.escaping import visible
from kdps.paper.compare.outcome import Comparison
from kdps.paper.compare.pairs import Pair, answer_text
from kdps.paper.compare.summary import findings
from kdps.paper.maps.exact import large_plane, plane_panel
from kdps.paper.maps.heights import Surface, ceiling
from kdps.paper.maps.page import landscape, map_panel
from kdps.report.blocks import Block, Section, Sentence, Tone, fields
from kdps.report.page.content import Column, Mark, Panel, Tile, column
from kdps.report.page.listing import Listing
from kdps.report.page.panels import about, input_columns
from kdps.report.plane.page import ARROWS, Layer, arrow_keys
from kdps.report.plane.placing import Plane
from kdps.report.plane.runs import Shown
from kdps.report.race import RaceView, gap_text
from kdps.store.manifest import Manifest
from kdps.store.records import RaceResult

VERDICTS = {"changed": "#000000", "undecided": "#9aa5b1", "unchanged": "#ffffff", "failed": "#cc79a7"}
MARKS: dict[str, tuple[str, Tone]] = {
    "changed": ("The answer is another.", "bad"),
    "undecided": ("An answer is unproven, tied or missing.", "doubt"),
    "unchanged": ("The answer is the same.", ""),
    "failed": ("It couldn't be measured.", "bad"),
}


def terrain_panels(found: Comparison, surfaces: Sequence[Surface], shifts: Sequence[Surface]) -> list[Panel]:
    """The shift to each later run, with the changed answers first, and then the runs on one colour scale."""
    top = ceiling(np.concatenate([surface.heights for surface in surfaces]))
    runs = [
        map_panel(surface) | {"name": visible(name), "top": top, "epsilon": found.epsilon}
        for surface, name in zip(surfaces, found.names, strict=True)
    ]
    first_panel = len(found.pairs)
    changes = [
        _change_panel(found, at, list(found.common))
        | landscape(shift)
        | {"epsilon": found.epsilon, "compared": [first_panel, first_panel + at + 1], "colour": "Verdict"}
        for at, shift in enumerate(shifts)
    ]
    return [*changes, *runs]


def plane_panels(
    found: Comparison, indices: Sequence[int], runs: Sequence[Shown], planes: Sequence[Plane]
) -> list[Panel]:
    """The arrows to each later run, and then the runs. `indices` has the first run's numbers of the prompts."""
    changes = []
    for at, plane in enumerate(planes[1:]):
        keys, colours = arrow_keys(planes[0], plane)
        layer = Layer("", plane, runs[at + 1].is_wrong, planes[0], keys)
        changes.append(_change_panel(found, at, indices) | large_plane(layer, found.options, colours, ARROWS))
    for_each = zip(runs, planes, found.names, strict=True)
    return [
        *changes,
        *(plane_panel(run, plane, found.options) | {"name": visible(name)} for run, plane, name in for_each),
    ]


def _change_panel(found: Comparison, at: int, places: Sequence[int]) -> Panel:
    """The later run's results for the first run's prompts at these places, and then those that failed in it."""
    run = found.runs[at + 1]
    numbers = found.summary["comparisons"][at]
    before = visible(found.names[0])
    after = visible(numbers["run"])
    view = cast(RaceView[RaceResult], run.view)
    pairs = [found.pairs[at][index] for index in places]
    results = [
        *(pair.after for pair in pairs if pair.after),
        *(result for result in run.outlines if result.error),
    ]
    indices = [result.index for result in results]
    prompts = run.prompts.take(indices)
    verdicts = [*(pair.verdict for pair in pairs), *["failed"] * run.failures]
    shown = {*verdicts, "changed"}
    marks = [Mark(name, *meaning, name.__eq__) for name, meaning in MARKS.items() if name in shown]
    columns = _pair_columns(found, pairs, verdicts, before, after)
    gaps = view.gap_column(results)
    gaps["name"] = f"Gap in {after}"

    def card(row: int) -> Iterator[Block]:
        yield from fields({each["name"]: each["cells"][row] for each in columns[1:4]})
        yield Section(list(view.card(results[row], prompts[row])), f"All that follows is of {after}")

    shifts = [*(found.shifts[at][index] for index in places), *[None] * run.failures]
    moved = column(
        "Shift, nats", [None if each is None else f"{each:+.3f}" for each in shifts], shifts, main=True
    )
    lead = [*findings(numbers), *(Sentence(hint, look="doubt") for hint in numbers["hints"])]
    cards = map(card, range(len(results)))
    return {
        **about(view),
        **Listing(verdicts, marks).panel(lead, indices, prompts, cards, view.frame),
        "name": f"{before} → {after}",
        "subject": "Comparison",
        "heading": f"{before} → {after}",
        "method": _difference(found.runs[0].manifest, run.manifest, numbers["warnings"]),
        "tiles": [Tile(f"{numbers[name]:,}", name) for name in ("changed", "unchanged", "undecided")],
        "sorted": ("Verdict", "ascending"),
        "columns": [*columns[:4], gaps, moved, *columns[4:], *input_columns(prompts, found.options.columns)],
    }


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
