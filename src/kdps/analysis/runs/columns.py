"""The columns that a run exports: the stored ones that apply to it, derived ones, and the input's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kdps.store.manifest import Manifest
from kdps.settings.options import check_fields
from kdps.settings.options import option
from kdps.store.prompt_table import PromptTable
from kdps.store.records import RESULT_COLUMNS, Result
from kdps.theory.bounds import PaperBounds, draws_needed, local_confidence, local_error
from kdps.theory.strata import Stratum, stratum

_ALWAYS = [
    n for n in RESULT_COLUMNS[1 : RESULT_COLUMNS.index("error") + 1] if n not in ("best_count", "budget")
]
_PAPER = ("epsilon_tail", "theorem_4_6", "theorem_4_6_confidence", "theorem_4_7", "corollary_4_8")
_LOCAL = ("local_bound", "local_confidence", "k_needed")
_LATER = (
    "stratum",
    "x",
    "y",
)  # They may join a run's columns at any time, so no input column gets their names.


@dataclass(frozen=True, kw_only=True)
class Levels:
    """Chosen when a run is read. `epsilon` is a potential, and `lambda_` an error of one."""

    epsilon: float | None = option(None, "", "", least=0, most=1e12)
    delta: float = option(0.05, "", "", least=1e-12, most=1)
    lambda_: float = option(16.0, "", "", least=0, most=1e12)

    def __post_init__(self) -> None:
        check_fields(self)

    def epsilon_for(self, manifest: Manifest) -> float | None:
        return manifest.settings.decide if self.epsilon is None else self.epsilon


def stratum_of(result: Result, epsilon: float, manifest: Manifest) -> Stratum | None:
    return None if result.error else stratum(result.gap_low, result.gap_high, epsilon, manifest.tolerance)


class Columns:
    def __init__(
        self,
        manifest: Manifest,
        prompts: PromptTable,
        coordinates: Mapping[int, tuple[float, float]],
        levels: Levels,
    ) -> None:
        self._manifest, self._prompts, self._coordinates, self._levels = (
            manifest,
            prompts,
            coordinates,
            levels,
        )
        self._epsilon = levels.epsilon_for(manifest)
        settings = manifest.settings
        optional = [
            (settings.method == "exact", ["budget"]),
            (settings.method == "sample", ["best_count"]),
            (settings.level == "token", ["level", "response", "response_tokens", "position", "trace"]),
            (settings.choices, ["choice_mass"]),
            (settings.same_answer, ["best_key", "runner_up_key"]),
            (settings.same_answer and settings.all_samples, ["key_shares"]),
            (settings.target is not None, ["correct", "margin", "margin_proven"]),
            (settings.all_samples, ["r_k", "r_k_local", *_PAPER]),
            (settings.ladder, ["ladder"]),
            (settings.eta is not None, ["best_chance", "near_chance", *_LOCAL]),
            (self._epsilon is not None, ["stratum"]),
            (coordinates, ["x", "y"]),
        ]
        self._own = [
            "index",
            "prompt",
            *_ALWAYS,
            *(name for applies, names in optional if applies for name in names),
        ]
        self._inputs = _renamed(prompts.column_names, {*self._own, *_LATER})
        self.names = [*self._own, *self._inputs.values()]

    def record(self, result: Result) -> dict[str, Any]:
        prompt, derived = self._prompts[result.index], self._derived(result)
        derived["prompt"] = prompt.text
        own = {name: derived.get(name, getattr(result, name, None)) for name in self._own}
        return own | {new: prompt.columns.get(name) for name, new in self._inputs.items()}

    def _derived(self, result: Result) -> dict[str, Any]:
        settings, delta = self._manifest.settings, self._levels.delta
        values: dict[str, Any] = {"level": settings.level}
        values.update(zip("xy", self._coordinates.get(result.index, ()), strict=False))
        if self._epsilon is not None:
            values["stratum"] = stratum_of(result, self._epsilon, self._manifest)
        if result.r_k is not None and result.best_logprob is not None:
            paper = PaperBounds(settings.k, result.best_logprob, result.r_k)
            above = paper.chance_above(self._levels.lambda_)
            bounds = paper.tail, paper.error(delta), paper.confidence(delta), paper.expected_error, above
            values.update(zip(_PAPER, bounds, strict=True))
        if result.best_chance is not None and result.near_chance is not None:
            chances = result.best_chance, result.near_chance
            error = local_error(result.gap or 0.0, settings.eta or 0.0)
            local = error, local_confidence(*chances, settings.k), draws_needed(*chances, delta)
            values.update(zip(_LOCAL, local, strict=True))
        return values


def _renamed(names: Sequence[str], ours: set[str]) -> dict[str, str]:
    """The exported name of each input column: its own, unless one of ours has that."""
    taken, exported = ours | set(names), {}
    for name in dict.fromkeys(names):
        new = name
        while name in ours and new in taken:
            new = f"input_{new}"
        taken.add(new)
        exported[name] = new
    return exported
