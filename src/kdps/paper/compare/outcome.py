"""Each later run against the first, as numbers, tables and surfaces."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Ints
from kdps.errors import KdpsError
from kdps.paper.compare import shape
from kdps.paper.compare.findings import (
    Change,
    ComparisonSummary,
    Counts,
    Measures,
    Numbers,
    RunComparison,
    Share,
    passes_gate,
)
from kdps.paper.compare.pairs import Pair, answer_text, differences, pairs_of
from kdps.paper.compare.shifts import shifts_of
from kdps.paper.maps.neighbours import distinct_rows, nearest
from kdps.paper.maps.placement import Placer
from kdps.paper.options import CompareOptions
from kdps.questions.trace.question import Trace
from kdps.report.comparing import check_groups, group_of
from kdps.report.plane.runs import Shown
from kdps.report.run import Run
from kdps.report.summary import notices_about
from kdps.runner.columns import stratum_of
from kdps.store.records import Prompt, RaceResult
from kdps.theory.rare import counted_share

if TYPE_CHECKING:
    from kdps.paper.maps.heights import Surface

CONFIDENCE = 0.95

PromptRow: TypeAlias = dict[str, str | float | None]
"""A prompt's answers, gaps and verdicts. The keys hold the runs' names."""


class Comparison:
    """Two or more runs of the same prompts, each later one against the first.

    `pairs` and their `shifts` have a list for each later run. `common` has every run's result for the prompts with a
    gap in all.
    """

    def __init__(self, runs: Sequence[Run], options: CompareOptions, placer: Placer) -> None:
        self.runs = runs
        self.epsilon = placer.view.epsilon or 0.0
        self._placer = placer
        self.options = options
        self._by = by = options.by
        first = runs[0]
        commands = sorted({run.manifest.settings.command for run in runs})
        if len(commands) > 1:
            raise KdpsError(
                f"A run of `kdps {commands[-1]}` can't be compared with one of `kdps {commands[0]}`. "
                "Make all with one command."
            )
        if commands == ["diff"]:
            raise KdpsError(
                "These runs are parts of a `kdps diff`. Give that command all the models instead."
            )
        self.of_traces = isinstance(first.question, Trace)
        check_groups(first.prompts, by)
        names = [run.path.resolve().name for run in runs]
        self.names = [
            name if names.count(name) == 1 else f"{name} ({at + 1})" for at, name in enumerate(names)
        ]
        self.pairs = [pairs_of(first, run) for run in runs[1:]]
        self.shifts = [shifts_of(pairs, first, run) for run, pairs in zip(runs[1:], self.pairs, strict=True)]
        self.notices = [list(notices_about(run.view, run.outlines)) for run in runs]
        self.common: dict[int, list[RaceResult]] = {}
        for index in range(len(first.prompts)):
            results = [self.pairs[0][index].before, *(pairs[index].after for pairs in self.pairs)]
            known = [result for result in results if result and result.gap is not None]
            if len(known) == len(runs):
                self.common[index] = known
        self._groups: dict[str | None, list[int]] = defaultdict(list, {None: list(self.common)})
        if by is not None:
            for index, prompt in enumerate(first.prompts):
                group = self._groups[self._group(prompt)]  # A group is listed even if it is empty.
                if index in self.common:
                    group.append(index)
        self.summary = self._summary(options.max_changed)

    def prompt_table(self) -> list[PromptRow]:
        """A record for each prompt of the first run, then for each that only a later run has."""
        records: dict[object, PromptRow] = {}
        for name, pairs, shifts in zip(self.names[1:], self.pairs, self.shifts, strict=True):
            for at, pair in enumerate(pairs):
                group = {} if self._by is None else {"group": self._group(pair.prompt)}
                start: PromptRow = {
                    "index": pair.index,
                    "prompt": pair.prompt.text,
                    **group,
                    **_cells(self.names[0], pair.before),
                }
                record = records.setdefault((name, at) if pair.index is None else pair.index, start)
                record |= {
                    **_cells(name, pair.after),
                    f"{name}: verdict": pair.verdict,
                    f"{name}: shift": shifts[at],
                }
                if self.of_traces:
                    position = pair.parting
                    record[f"{name}: part"] = pair.part
                    record[f"{name}: part_token"] = position["text"] if position else None
                    record[f"{name}: part_gap"] = position["gap"] if position else None
        names = dict.fromkeys(name for record in records.values() for name in record)
        return [names | record for record in records.values()]

    def surfaces(self) -> "tuple[list[Surface], list[Surface]]":
        """Each run's surface, and the shift to each later one, all at the first run's places."""
        from kdps.paper.maps.heights import landscape, surface_over  # It loads much of SciPy.

        view = self._placer.view.changed(epsilon=None)
        points, projection = self._placer.place(self.runs[0])
        points = points[np.isin(self.runs[0].placed(), list(self.common))]
        by_run = zip(self.runs, zip(*self.common.values(), strict=True), strict=True)
        first, *later = (surface_over(run, results, view, points, projection) for run, results in by_run)
        moved = []
        for surface, pairs, shifts in zip(later, self.pairs, self.shifts, strict=True):
            heights = np.array([shifts[index] for index in self.common], dtype=float)
            moved.append(
                replace(
                    surface,
                    value="shift",
                    heights=heights,
                    proven=surface.proven & first.proven,
                    epsilon=None,
                    strata=np.array([pairs[index].verdict for index in self.common]),
                    borders=None,
                    **landscape(points, heights, view),
                )
            )
        return [first, *later], moved

    def measured_in_all(self) -> tuple[list[int], list[Shown]]:
        """The first run's numbers of the prompts that every run has measured, and each run's results for those."""
        found = {}
        for index in range(len(self.runs[0].prompts)):
            results = [self.pairs[0][index].before, *(pairs[index].after for pairs in self.pairs)]
            if all(result and not result.error for result in results):
                found[index] = list(filter(None, results))
        by_run = ([results[at] for results in found.values()] for at in range(len(self.runs)))
        return list(found), [
            Shown.of(run.view, results) for run, results in zip(self.runs, by_run, strict=True)
        ]

    def _group(self, prompt: Prompt) -> str:
        return group_of(prompt, self._by or "")

    def _summary(self, max_changed: float | None) -> ComparisonSummary:
        first = self.runs[0]
        # In an order, and with neighbours, that don't depend on which run comes first.
        common = sorted(self.common, key=lambda index: first.prompts[index].identity())
        places = {index: at for at, index in enumerate(common)}
        embeddings = self._joined_embeddings(common)
        measured = {}
        for group, indices in self._groups.items():
            ordered = sorted(indices, key=places.__getitem__)
            rows = np.array([places[index] for index in ordered], dtype=np.int64)
            measured[group] = list(self._measures(ordered, embeddings, rows))
        comparisons: list[RunComparison] = []
        for at, (run, pairs) in enumerate(zip(self.runs[1:], self.pairs, strict=True)):
            groups = {
                group: _numbers([pair for pair in pairs if self._group(pair.prompt) == group], measures[at])
                for group, measures in measured.items()
                if group is not None
            }
            comparisons.append(
                {
                    "run": self.names[at + 1],
                    "model": run.manifest.model,
                    "warnings": list(differences(first.manifest, run.manifest)),
                    "hints": [
                        f"{self.names[n]}: {notice}" for n in (0, at + 1) for notice in self.notices[n]
                    ],
                    **_numbers(pairs, measured[None][at]),
                    "groups": groups,
                }
            )
        return {
            "first": self.names[0],
            "model": first.manifest.model,
            "epsilon": self.epsilon,
            "by": self._by,
            **_counts(self.pairs[-1]),
            "comparisons": comparisons,
            "passed": passes_gate(comparisons, max_changed),
        }

    def _joined_embeddings(self, indices: Sequence[int]) -> NDArray[np.float32]:
        """Those of the runs side by side, each scaled to the same spread. Texts are embedded only if none has any."""
        if not indices:
            return np.empty((0, 1), dtype=np.float32)
        parts = []
        local = [
            (at, run) for at, run in enumerate(self.runs) if run.manifest.has_tree and not run.manifest.server
        ]
        for at, run in local or [(0, self.runs[0])]:
            rows = np.searchsorted(run.placed(), [self.common[index][at].index for index in indices])
            own = self._placer.embeddings(run)[rows]
            parts.append(own / (np.linalg.norm(own.std(axis=0)) or 1))
        return np.hstack(sorted(parts, key=lambda part: part[0].tobytes()))

    def _measures(
        self, indices: list[int], embeddings: NDArray[np.float32], rows: Ints
    ) -> Iterator[Measures]:
        """Each later run's measures. Shapes count equal prompts once: they'd be neighbours."""
        distinct = distinct_rows(embeddings[row] for row in rows)[0]
        neighbours = None
        if len(distinct) >= shape.FEWEST:
            neighbours = nearest(embeddings[rows[distinct]], shape.NEIGHBOURS)
        statistics: list[dict[str, shape.Statistic]] = []
        shuffled = []
        for at, run in enumerate(self.runs):
            results = [self.common[index][at] for index in indices]
            gaps = np.array([result.gap for result in results], dtype=float)
            wells = [stratum_of(result, self.epsilon, run.manifest) == "well" for result in results]
            statistics.append({})
            if indices:
                leads = np.array([self.common[index][0].gap for index in indices], dtype=float)
                if at:
                    leads += np.array([self.shifts[at - 1][index] for index in indices], dtype=float)
                values = {"gap": gaps, "lead": leads, "wells": np.array(wells, dtype=float)}
                statistics[-1] |= {name: shape.mean_of(each) for name, each in values.items()}
            if neighbours is not None:
                statistics[-1] |= shape.shape_of(gaps[distinct], neighbours)
                shuffled.append(shape.shuffled_shape(gaps[distinct], neighbours))
        for at in range(1, len(self.runs)):
            measures: dict[str, Change | None] = dict.fromkeys(["gap", "lead", "wells", *shape.SHAPES])
            for name, statistic in statistics[at].items():
                is_shape = name in shape.SHAPES
                count = len(distinct if is_shape else indices)
                change = measures[name] = shape.change(statistics[0][name], statistic, count)
                if is_shape:
                    change["shuffled_before"] = shuffled[0][name]
                    change["shuffled_after"] = shuffled[at][name]
            unproven = sum(any(self.common[index][n].status != "exact" for n in (0, at)) for index in indices)
            yield {"with_gaps": len(indices), "unproven_gaps": unproven, "measures": measures}


def _cells(name: str, result: RaceResult | None) -> PromptRow:
    return {f"{name}: answer": answer_text(result), f"{name}: gap": result.gap if result else None}


def _counts(pairs: Sequence[Pair]) -> Counts:
    counts = Counter(pair.verdict for pair in pairs)
    unanswered = sum(pair.is_unanswered for pair in pairs)
    return Counts(
        paired=counts["changed"] + counts["unchanged"] + counts["undecided"],
        changed=counts["changed"],
        unchanged=counts["unchanged"],
        undecided=counts["undecided"],
        failed=counts["failed"],
        unpaired=counts["unpaired"],
        unanswered=unanswered,
        gate_share=(len(pairs) - counts["unchanged"] - unanswered) / len(pairs) if pairs else 1.0,
    )


def _numbers(pairs: Sequence[Pair], measures: Measures) -> Numbers:
    """The share's interval runs from no undecided prompt having changed to all of them."""
    counts = _counts(pairs)
    share = None
    changed = counts["changed"]
    paired = counts["paired"]
    if paired:
        low = counted_share(changed, paired, CONFIDENCE).low
        high = counted_share(changed + counts["undecided"], paired, CONFIDENCE).high
        share = Share(value=changed / paired, low=low, high=high)
    return {**counts, "changed_share": share, **measures}
