"""How the sampled estimate nears the true potential as K grows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kdps.analysis.surface.terrain import Floats
from kdps.errors import KdpsError
from kdps.settings.options import check_fields, option
from kdps.store.reader import Run
from kdps.store.records import Rung
from kdps.theory.bounds import PaperBounds, draws_needed


@dataclass(frozen=True, kw_only=True)
class Demands:
    """Errors are those of the potential, in nats²."""

    repeats: int = option(5, "", "", least=1, most=1000)
    error: float = option(1.0, "", "", least=1e-12, most=1e12)
    delta: float = option(0.05, "", "", least=1e-12, most=1)
    lambdas: tuple[float, ...] = option((), "", "")

    def __post_init__(self) -> None:
        check_fields(self)
        if not self.lambdas or not all(
            isinstance(each, int | float) and 0 < each < 1e12 for each in self.lambdas
        ):
            raise KdpsError(f"--lambda must be one or more numbers above 0, not {list(self.lambdas)}.")


class Convergence:
    """Arrays are [prompts, repeats, ks], over the prompts that have a reference. A null estimate is NaN."""

    def __init__(self, run: Run, repeats: Sequence[Run], demands: Demands) -> None:
        self.run, self.demands, self.settings = run, demands, repeats[0].manifest.settings
        self.ks = np.array(self.settings.ladder)
        self.failed = 0
        self._indices, self._rungs, references = [], [], []
        for exact, *sampled in zip(run.results, *(repeat.results for repeat in repeats), strict=True):
            ladders = [result.ladder for result in sampled if result.ladder]
            if exact.error or len(ladders) < len(sampled):
                self.failed += 1
                continue
            tops = [gap**2 for ladder in ladders if (gap := ladder[-1]["gap"]) is not None]
            reference = exact.potential if exact.status == "exact" else np.median(tops) if tops else None
            if reference is not None:
                self._indices.append(exact.index)
                self._rungs.append(ladders)
                references.append(reference)
        if not references:
            raise KdpsError(f"No prompt has a potential to converge to. `kdps show {run.path}` says why.")

        results = [run.results[index] for index in self._indices]
        self.reference = np.array(references, dtype=float)
        self.exact = np.array([result.status == "exact" for result in results])
        self.potentials = self._each(lambda rung: rung["gap"]) ** 2
        self.errors = np.abs(self.potentials - self.reference[:, None, None])
        # By the local bound, for each prompt that it applies to. None where no K suffices.
        self.draws_needed = {
            result.index: draws_needed(result.best_chance, result.near_chance, demands.delta)
            for result in results
            if result.best_chance is not None and result.near_chance is not None
        }

    def chance_above(self, level: float) -> Floats:
        """For each K. A null estimate is an error above every level."""
        chance: Floats = (~(self.errors <= level)).mean(axis=(0, 1))
        return chance

    @property
    def recommended(self) -> int | None:
        """The smallest K from which on all but δ of the estimates keep to the wanted error."""
        missed = np.flatnonzero(self.chance_above(self.demands.error) > self.demands.delta + 1e-12)
        first = missed[-1] + 1 if len(missed) else 0
        return int(self.ks[first]) if first < len(self.ks) else None

    def paper_bound(self, bound: Callable[[PaperBounds], float]) -> Floats:
        """NaN unless all samples were finished."""

        def value(rung: Rung) -> float | None:
            best, diameter = rung["best_logprob"], rung["r_k"]
            return None if best is None or diameter is None else bound(PaperBounds(rung["k"], best, diameter))

        return self._each(value)

    def paper_chance_above(self, level: float) -> Floats:
        """Corollary 4.8, averaged for each K."""
        return mean(self.paper_bound(lambda paper: min(1.0, paper.chance_above(level))))

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        estimates = {"potential": self.potentials, "error": self.errors}
        summary = {
            "k": self.ks,
            "mean_potential": mean(self.potentials),
            "mean_error": mean(self.errors),
            "null_share": np.isnan(self.errors).mean(axis=(0, 1)),
            "within_error": 1 - self.chance_above(self.demands.error),
            **{f"above_{level:g}": self.chance_above(level) for level in self.demands.lambdas},
        }
        if self.settings.all_samples:
            bounds = {
                "theorem_4_6": self.paper_bound(lambda paper: paper.error(self.demands.delta)),
                "theorem_4_7": self.paper_bound(lambda paper: paper.expected_error),
            }
            estimates |= bounds | {
                "theorem_4_6_confidence": self.paper_bound(
                    lambda paper: paper.confidence(self.demands.delta)
                ),
                "epsilon_tail": self.paper_bound(lambda paper: paper.tail),
                "r_k": self._each(lambda rung: rung["r_k"]),
                "r_k_local": self._each(lambda rung: rung["r_k_local"]),
            }
            summary |= {name: mean(values) for name, values in bounds.items()}
            summary |= {
                f"corollary_4_8_{level:g}": self.paper_chance_above(level) for level in self.demands.lambdas
            }
        prompt, repeat, rung = np.indices(self.errors.shape)
        keys = {"index": np.array(self._indices)[prompt], "repeat": repeat + 1, "k": self.ks[rung]}
        prompts = {
            "index": self._indices,
            "prompt": [self.run.prompts[index].text for index in self._indices],
            "reference": self.reference,
            "reference_from": np.where(self.exact, "exact", "largest_k"),
            "k_needed": [self.draws_needed.get(index) for index in self._indices],
        }
        return {
            "summary": _records(summary),
            "prompts": _records(prompts),
            "estimates": _records(keys | estimates),
        }

    def _each(self, value: Callable[[Rung], float | None]) -> Floats:
        return np.array(
            [[list(map(value, ladder)) for ladder in ladders] for ladders in self._rungs], dtype=float
        )


def mean(values: Floats, axis: int | tuple[int, ...] = (0, 1)) -> Floats:
    """Of the values that aren't NaN; NaN where there are none."""
    means: Floats = np.ma.masked_invalid(values).mean(axis=axis).filled(np.nan)
    return means


def _records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    lists = [each if isinstance(each, list) else each.ravel().tolist() for each in columns.values()]
    rows = zip(*lists, strict=True)
    return [
        {name: None if value != value else value for name, value in zip(columns, row, strict=True)}
        for row in rows
    ]
