"""The runs of `kdps converge` (an exact reference, a ladder of K per repeat) and their errors."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias, TypedDict, cast

import numpy as np

from kdps.arrays import Floats
from kdps.errors import KdpsError
from kdps.paper.options import ConvergeOptions
from kdps.questions.measure.options import MeasureOptions
from kdps.questions.measure.responses import ResponsesResult, Rung
from kdps.report.run import Run
from kdps.runner.backlog import Observer
from kdps.runner.pipeline import measure_into
from kdps.runner.spec import ModelSpec
from kdps.store.files import check_owned
from kdps.store.records import Prompt
from kdps.theory.bounds import PaperBounds, draws_needed

LADDER = (10, 20, 50, 100, 200, 500, 1000, 2500, 5000, 10_000, 20_000, 50_000, 100_000, 1_000_000)
REFERENCE = "reference"


def measure_ladders(
    folder: Path,
    prompts: Sequence[Prompt],
    model: ModelSpec,
    settings: MeasureOptions,
    repeats: int,
    observer: Observer,
) -> tuple[Run, list[Run]]:
    """Measure the reference and the repeats, each as an ordinary, resumable run in `folder`."""
    check_owned(folder, REFERENCE, "converge")
    observer.notify(f"There are {repeats + 1} runs to make: the exact reference, then each repeat.")
    if not settings.on_ray:  # Load and check it once for all the runs.
        model = replace(model, model=model.checked(observer.notify))
    exact = settings.changed(method="exact").without_unused()
    ladder = (*(k for k in LADDER if k < settings.k), settings.k)
    sampled = settings.changed(method="sample", eta=None, ladder=ladder).without_unused()
    runs = {REFERENCE: exact} | {
        f"repeat-{n + 1}": sampled.changed(seed=settings.seed + n) for n in range(repeats)
    }
    for name, each in runs.items():
        measure_into(folder / name, prompts, replace(model, settings=each), observer)
    reference, *others = (Run(folder / name, MeasureOptions) for name in runs)
    return reference, others


TableRow: TypeAlias = dict[str, float | str | None]
"""Some of the keys hold a λ, so they are not fixed."""


class Tables(TypedDict):
    """A row for each K, for each prompt, and for each single estimate."""

    summary: list[TableRow]
    prompts: list[TableRow]
    estimates: list[TableRow]


class Convergence:
    """The errors of the sampled estimates against each prompt's reference.

    Arrays are [prompts, repeats, ks], over the prompts that have a reference. A null estimate is
    NaN.
    """

    def __init__(self, run: Run, repeats: Sequence[Run], accuracy: ConvergeOptions) -> None:
        self.run = run
        self.accuracy = accuracy
        self.settings = cast(MeasureOptions, repeats[0].settings)
        self.ks = np.array(self.settings.ladder)
        self.failed = 0
        self._rungs = []
        results = []
        references = []
        by_run = (each.results_as(ResponsesResult) for each in (run, *repeats))
        for exact, *sampled in zip(*by_run, strict=True):
            ladders = [result.ladder for result in sampled if result.ladder]
            if exact.error or len(ladders) < len(sampled):
                self.failed += 1
                continue
            gaps = (ladder[-1]["gap"] for ladder in ladders)
            tops = [gap**2 for gap in gaps if gap is not None]
            reference = exact.potential
            if exact.status != "exact":
                reference = float(np.median(tops)) if tops else None
            if reference is not None:
                results.append(exact)
                self._rungs.append(ladders)
                references.append(reference)
        if not references:
            raise KdpsError(f"No prompt has a potential to converge to. `kdps show {run.path}` says why.")

        self._indices = [result.index for result in results]
        self.reference = np.array(references, dtype=float)
        self.exact = np.array([result.status == "exact" for result in results])
        self.potentials = self._each(lambda rung: rung["gap"]) ** 2
        self.errors = np.abs(self.potentials - self.reference[:, None, None])
        # By the local bound, for each prompt that it applies to. None where no K suffices.
        self.draws_needed = {
            result.index: draws_needed(result.best_chance, result.near_chance, accuracy.delta)
            for result in results
            if result.best_chance is not None and result.near_chance is not None
        }

    def chance_above(self, level: float) -> Floats:
        """The chance of an error above the level, for each K. A null estimate is above any."""
        chance: Floats = (~(self.errors <= level)).mean(axis=(0, 1))
        return chance

    @property
    def recommended(self) -> int | None:
        """The smallest K from which on all but δ of the estimates keep to the wanted error."""
        missed = np.flatnonzero(self.chance_above(self.accuracy.error) > self.accuracy.delta + 1e-12)
        first = missed[-1] + 1 if len(missed) else 0
        return int(self.ks[first]) if first < len(self.ks) else None

    def paper_bound(self, bound: Callable[[PaperBounds], float]) -> Floats:
        """One of the paper's bounds for each estimate. NaN unless all samples were finished."""

        def value(rung: Rung) -> float | None:
            best = rung["best_logprob"]
            diameter = rung["r_k"]
            if best is None or diameter is None:
                return None
            return bound(PaperBounds(rung["k"], best, diameter))

        return self._each(value)

    def paper_chance_above(self, level: float) -> Floats:
        """Corollary 4.8, averaged for each K."""
        return mean(self.paper_bound(lambda paper: min(1.0, paper.chance_above(level))))

    def tables(self) -> Tables:
        estimates = {"potential": self.potentials, "error": self.errors}
        summary: dict[str, object] = {
            "k": self.ks,
            "mean_potential": mean(self.potentials),
            "mean_error": mean(self.errors),
            "null_share": np.isnan(self.errors).mean(axis=(0, 1)),
            "within_error": 1 - self.chance_above(self.accuracy.error),
            **{f"above_{level:g}": self.chance_above(level) for level in self.accuracy.lambdas},
        }
        if self.settings.all_samples:
            bounds = {
                "theorem_4_6": self.paper_bound(lambda paper: paper.error(self.accuracy.delta)),
                "theorem_4_7": self.paper_bound(lambda paper: paper.expected_error),
            }
            estimates |= bounds | {
                "theorem_4_6_confidence": self.paper_bound(
                    lambda paper: paper.confidence(self.accuracy.delta)
                ),
                "epsilon_tail": self.paper_bound(lambda paper: paper.tail),
                "r_k": self._each(lambda rung: rung["r_k"]),
                "r_k_local": self._each(lambda rung: rung["r_k_local"]),
            }
            summary |= {name: mean(values) for name, values in bounds.items()}
            summary |= {
                f"corollary_4_8_{level:g}": self.paper_chance_above(level) for level in self.accuracy.lambdas
            }
        prompt, repeat, rung = np.indices(self.errors.shape)
        keys = {"index": np.array(self._indices)[prompt], "repeat": repeat + 1, "k": self.ks[rung]}
        prompts: dict[str, object] = {
            "index": self._indices,
            "prompt": [self.run.prompts[index].text for index in self._indices],
            "reference": self.reference,
            "reference_from": np.where(self.exact, "exact", "largest_k"),
            "k_needed": [self.draws_needed.get(index) for index in self._indices],
        }
        return {
            "summary": _records(summary),
            "prompts": _records(prompts),
            "estimates": _records({**keys, **estimates}),
        }

    def _each(self, value: Callable[[Rung], float | None]) -> Floats:
        values = [[list(map(value, ladder)) for ladder in ladders] for ladders in self._rungs]
        return np.array(values, dtype=float)


def mean(values: Floats, axis: int | tuple[int, ...] = (0, 1)) -> Floats:
    """The mean of the values that aren't NaN; NaN where there are none."""
    means: Floats = np.ma.masked_invalid(values).mean(axis=axis).filled(np.nan)
    return means


def _records(columns: Mapping[str, object]) -> list[TableRow]:
    """The rows of columns that are lists or arrays, with None for NaN."""
    lists = [
        each if isinstance(each, list) else np.asarray(each).ravel().tolist() for each in columns.values()
    ]
    cells = [[None if isinstance(v, float) and math.isnan(v) else v for v in each] for each in lists]
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]
