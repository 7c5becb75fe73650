"""Each later run against the first, as numbers, tables and surfaces."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kdps.analysis.comparison import shape
from kdps.analysis.comparison.pairs import Pair, answer_text, differences, pairs_of
from kdps.analysis.runs.columns import stratum_of
from kdps.analysis.surface.heights import Surface, embeddings_of, landscape, place, surface_over
from kdps.errors import KdpsError
from kdps.settings.view import View
from kdps.store.reader import Run
from kdps.store.records import Prompt, Result

COUNTS = ("changed", "unchanged", "undecided", "failed", "unpaired")
MOST_GROUPS = 100


class Comparison:
    """`pairs` has a list for each later run. `common` has every run's result for the prompts with a gap in all."""

    def __init__(self, runs: Sequence[Run], epsilon: float, by: str | None, view: View) -> None:
        self.runs, self.epsilon, self._by, self._view = runs, epsilon, by, view
        first = runs[0]
        if len({run.manifest.settings.level for run in runs}) > 1:
            raise KdpsError(
                "A trace can't be compared with a run of whole responses. Make all with one command."
            )
        columns = first.prompts.column_names
        if by is not None and by not in columns:
            raise KdpsError(
                f"The first run has no column {by!r}. Give --by one of {columns}, or leave it out."
            )
        names = [run.path.resolve().name for run in runs]
        self.names = [
            name if names.count(name) == 1 else f"{name} ({at + 1})" for at, name in enumerate(names)
        ]
        self.pairs = [pairs_of(first, run) for run in runs[1:]]
        self.common: dict[int, list[Result]] = {}
        for index in range(len(first.prompts)):
            results = [self.pairs[0][index].before, *(pairs[index].after for pairs in self.pairs)]
            if len(known := [result for result in results if result and result.gap is not None]) == len(runs):
                self.common[index] = known
        self._groups: dict[str | None, list[int]] = defaultdict(list, {None: list(self.common)})
        if by is not None:
            for index, prompt in enumerate(first.prompts):
                self._groups[self._group(prompt)] += [index] * (index in self.common)
            if len(self._groups) - 1 > MOST_GROUPS:
                raise KdpsError(f"The column {by!r} has over {MOST_GROUPS} values. Give --by one with fewer.")
        self.summary = self._summary()

    def prompt_table(self) -> list[dict[str, Any]]:
        """A record for each prompt of the first run, and then for each that only a later run has."""
        records: dict[object, dict[str, Any]] = {}
        for name, pairs in zip(self.names[1:], self.pairs, strict=True):
            for at, pair in enumerate(pairs):
                group = {} if self._by is None else {"group": self._group(pair.prompt)}
                start = {
                    "index": pair.index,
                    "prompt": pair.prompt.text,
                    **group,
                    **_cells(self.names[0], pair.before),
                }
                record = records.setdefault((name, at) if pair.index is None else pair.index, start)
                record |= {**_cells(name, pair.after), f"{name}: verdict": pair.verdict}
                if self.runs[0].manifest.settings.level == "token":
                    record |= {f"{name}: {key}": value for key, value in parting(pair).items()}
        names = dict.fromkeys(name for record in records.values() for name in record)
        return [names | record for record in records.values()]

    def surfaces(self, notify: Callable[[str], None]) -> tuple[list[Surface], list[Surface]]:
        """One for each run, and the shift to each later one, all at the first run's places. None without gaps."""
        if not self.common:
            return [], []
        view = self._view
        points, projection = place(self.runs[0], view, notify)
        points = points[np.isin(self.runs[0].placed(), list(self.common))]
        by_run = zip(self.runs, zip(*self.common.values(), strict=True), strict=True)
        first, *later = (surface_over(run, results, view, points, projection) for run, results in by_run)
        shifts = [
            replace(
                surface,
                value="shift",
                heights=surface.heights - first.heights,
                proven=surface.proven & first.proven,
                epsilon=None,
                strata=np.array([pairs[index].verdict for index in self.common]),
                **landscape(points, surface.heights - first.heights, view),
            )
            for surface, pairs in zip(later, self.pairs, strict=True)
        ]
        return [first, *later], shifts

    def _group(self, prompt: Prompt) -> str:
        value = prompt.columns.get(self._by or "")
        return "" if value is None else value if isinstance(value, str) else json.dumps(value)

    def _summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        first, common = self.runs[0], list(self.common)
        embeddings = (
            embeddings_of(first, common, self._view) if common else np.empty((0, 1), dtype=np.float32)
        )
        measured = {
            group: list(self._measures(indices, embeddings[np.isin(common, indices)]))
            for group, indices in self._groups.items()
        }
        comparisons = []
        for at, (run, pairs) in enumerate(zip(self.runs[1:], self.pairs, strict=True)):
            groups = {
                group: _counts([p for p in pairs if group is None or self._group(p.prompt) == group])
                | measures[at]
                for group, measures in measured.items()
            }
            named = {"run": self.names[at + 1], "model": run.manifest.model}
            warnings = list(differences(first.manifest, run.manifest))
            comparisons.append({**named, "warnings": warnings, **groups.pop(None), "groups": groups})
        last = {name: comparisons[-1][name] for name in ("paired", *COUNTS, "gate_share")}
        head = {
            "first": self.names[0],
            "model": first.manifest.model,
            "epsilon": self.epsilon,
            "by": self._by,
        }
        return {**head, **last, "comparisons": comparisons}

    def _measures(self, indices: list[int], embeddings: Any) -> Iterator[dict[str, Any]]:
        """For each later run. Equal prompts count once in the shape: they would be each other's neighbours."""
        distinct: Any = np.sort(np.unique(embeddings, axis=0, return_index=True)[1]) if indices else []
        neighbours = shape.neighbours_of(embeddings[distinct]) if len(distinct) >= shape.FEWEST else None
        statistics, shuffled = [], []
        for at, run in enumerate(self.runs):
            results = [self.common[index][at] for index in indices]
            gaps = np.array([result.gap for result in results], dtype=float)
            wells = [stratum_of(result, self.epsilon, run.manifest) == "well" for result in results]
            statistics.append({"gap": shape.mean_of(gaps), "wells": shape.mean_of(wells)} if indices else {})
            if neighbours is not None:
                statistics[-1] |= shape.shape_of(gaps[distinct], neighbours)
                shuffled.append(shape.shuffled_shape(gaps[distinct], neighbours))
        for at in range(1, len(self.runs)):
            measures: dict[str, Any] = dict.fromkeys(["gap", "wells", *shape.SHAPES])
            for name, statistic in statistics[at].items():
                is_shape = name in shape.SHAPES
                measures[name] = shape.change(
                    statistics[0][name], statistic, len(distinct if is_shape else indices)
                )
                if is_shape:
                    measures[name] |= {
                        "shuffled_before": shuffled[0][name],
                        "shuffled_after": shuffled[at][name],
                    }
            unproven = sum(any(self.common[index][n].status != "exact" for n in (0, at)) for index in indices)
            yield {"with_gaps": len(indices), "unproven_gaps": unproven, "measures": measures}


def parting(pair: Pair) -> dict[str, Any]:
    """Where two traces part, and how close the first model was there."""
    position = (
        pair.before.trace[pair.part] if pair.part is not None and pair.before and pair.before.trace else None
    )
    return {
        "part": pair.part,
        "part_token": position["text"] if position else None,
        "part_gap": position["gap"] if position else None,
    }


def _cells(name: str, result: Result | None) -> dict[str, Any]:
    return {f"{name}: answer": answer_text(result), f"{name}: gap": result.gap if result else None}


def _counts(pairs: Sequence[Pair]) -> dict[str, Any]:
    counts = Counter[str](pair.verdict for pair in pairs)
    changed = [pair.verdict == "changed" for pair in pairs if pair.verdict in COUNTS[:3]]
    share = None
    if changed:
        found = shape.change(lambda _: 0.0, shape.mean_of(changed), len(changed))
        share = {"value": found["change"], "low": found["low"], "high": found["high"]}
    gate = (len(pairs) - counts["unchanged"]) / len(pairs) if pairs else 1.0
    return {
        "paired": len(changed),
        **{n: counts[n] for n in COUNTS},
        "changed_share": share,
        "gate_share": gate,
    }
