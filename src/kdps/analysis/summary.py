"""What a run found, and which option would improve it."""

import heapq
from array import array
from collections import Counter
from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np

from kdps.analysis.runs.columns import Levels, stratum_of
from kdps.store.manifest import Manifest
from kdps.store.reader import Run
from kdps.store.records import Result
from kdps.theory.bounds import draws_needed

QUANTILES = {"min": 0.0, "10%": 0.1, "25%": 0.25, "median": 0.5, "75%": 0.75, "90%": 0.9, "max": 1.0}
MANY = 0.1  # The share of prompts from which a trouble is worth advice.
LOW_MASS = 0.1  # Choices that hold less probability than this are not what the model wanted to say.
FAILURES_KEPT = 5

Trouble: TypeAlias = Literal["empty", "cut", "low_mass", "budget", "table", "no_rival", "estimate"]


class Summary:
    """Made in one pass, which keeps only the `top` results nearest the boundary and the first failures."""

    def __init__(self, run: Run, levels: Levels, top: int) -> None:
        self._manifest, self._levels = run.manifest, levels
        self.epsilon = levels.epsilon_for(run.manifest)
        self.missing = run.manifest.prompt_count - len(run)
        self.statuses: Counter[str] = Counter()
        self.best_proven = 0  # Of the bounded.
        self.failed: list[Result] = []
        self.strata: Counter[str | None] = Counter()
        self.correct: Counter[bool] = Counter()
        self.draws_needed: list[int | None] = []
        self._troubles: Counter[Trouble] = Counter()
        self._gaps, self._masses = array("d"), array("d")

        with_gaps = (result for result in map(self._count, run.scan()) if result.gap is not None)
        # Asked for none, nsmallest would not make the pass that counts.
        self.nearest = heapq.nsmallest(top + 1, with_gaps, key=lambda result: result.gap or 0.0)[:top]
        gaps = np.array(self._gaps)
        self.ties = int((gaps < run.manifest.tolerance).sum())
        self.spread = {name: float(np.quantile(gaps, q)) for name, q in QUANTILES.items() if len(gaps)}
        self.choice_mass = float(np.median(self._masses)) if self._masses else None

    def advice(self) -> Iterator[str]:
        total = self.statuses["exact"] + self.statuses["bounded"]
        for trouble, remedy in _remedies(self._manifest).items():
            count = self._troubles[trouble]
            if count and (count > total / 2 if trouble == "cut" else count >= MANY * total):
                yield f"{count:,} of {total:,} {remedy}"

    def _count(self, result: Result) -> Result:
        self.statuses[result.status] += 1
        self.best_proven += result.status == "bounded" and bool(result.gap_low)
        if result.status != "error":
            self._troubles.update(_troubles(result, self._manifest))
        elif len(self.failed) < FAILURES_KEPT:
            self.failed.append(result)
        if self.epsilon is not None:
            self.strata[stratum_of(result, self.epsilon, self._manifest)] += 1
        if result.correct is not None:
            self.correct[result.correct] += 1
        if result.gap is not None:
            self._gaps.append(result.gap)
        if result.choice_mass is not None:
            self._masses.append(result.choice_mass)
        if result.best_chance is not None and result.near_chance is not None:
            self.draws_needed.append(draws_needed(result.best_chance, result.near_chance, self._levels.delta))
        return result


def _troubles(result: Result, manifest: Manifest) -> Iterator[Trouble]:
    if result.best_ending == "stop" and _is_empty(result):
        yield "empty"
    if result.best_ending == "length" and manifest.labels is None:
        yield "cut"
    if result.choice_mass is not None and result.choice_mass < LOW_MASS:
        yield "low_mass"
    if result.status == "bounded" or result.margin_proven is False:
        if manifest.settings.method == "sample":
            yield "estimate"
            if result.gap is None:
                yield "no_rival"
        elif result.budget is not None:
            spare = result.status == "bounded" and result.nodes < result.budget
            yield "table" if manifest.server == "vLLM" and spare else "budget"


def _remedies(manifest: Manifest) -> dict[Trouble, str]:
    settings = manifest.settings
    if settings.level == "token":
        shorter, uncut = "--window", "so their weakest points may lie later. Raise --max-new-tokens."
    else:
        shorter = "--max-new-tokens"
        uncut = (
            "so their gaps compare openings. Raise --max-new-tokens, or end them sooner with --stop or a prompt "
            "that asks for a short answer. For long answers, use `kdps trace`."
        )
    again = f"--budget {settings.budget * 5} to redo only those"
    return {
        "empty": f"best responses are empty. --min-new-tokens {settings.min_new_tokens + 1} or more rules those out.",
        "cut": f"best responses are cut off at {settings.max_new_tokens} tokens, {uncut}",
        "low_mass": (
            f"prompts give their choices under {LOW_MASS:.0%} of the probability: the model wanted to say something "
            "else. Ask for just the answer, match its case, start it with --prefill, or turn off thinking with "
            "--chat-option enable_thinking=false."
        ),
        "budget": f"searches ran out of budget. Run again with {again}, or lower {shorter}.",
        "table": (
            "searches needed tokens that the server's tables leave out. "
            f"Start vLLM with --max-logprobs 1000, and run again with {again}."
        ),
        "no_rival": "prompts drew no rival. Raise -k, --top-p or --temperature.",
        "estimate": "gaps are estimates that an undrawn response could change. --method exact can prove them.",
    }


def _is_empty(result: Result) -> bool:
    text, tokens = (
        (result.response, result.response_tokens) if result.trace else (result.best, result.best_tokens)
    )
    return len(tokens or ()) == 1 or not (text or "").strip()
