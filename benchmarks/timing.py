"""Times one kdps run, from the first prompt to the last stored result."""

import math
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.machine import matrix_rate, peak_gigabytes, useful_flops
from kdps.models.interface import Children
from kdps.models.local.causal import CausalModel
from kdps.models.opening import check_model
from kdps.questions.measure.options import MeasureOptions
from kdps.report.progress import ProgressBar
from kdps.report.run import Run
from kdps.runner.pipeline import measure_into
from kdps.runner.spec import ModelSpec
from kdps.search.best_first import Search
from kdps.store.records import Prompt, RaceResult

# Seconds. A shared machine's rate drifts, so it is sampled all through a run, off the clock.
RATE_EVERY = 2.0


Pair: TypeAlias = tuple[float, float]
"""The log-probabilities of a prompt's two best responses."""


def pair_of(result: RaceResult) -> Pair:
    best, runner_up = (-math.inf if s is None else s for s in (result.best_logprob, result.runner_up_logprob))
    return best, runner_up


@dataclass(frozen=True)
class Timing:
    seconds: float
    prompts: int
    proven: int
    nodes: int
    needed: int  # Nodes at or above their prompt's final runner-up.
    tokens: int  # Computed: nodes and prompt tokens alike.
    flops: float
    rate: float
    gigabytes: float
    scores: list[Pair]

    @property
    def share(self) -> float:
        return self.flops / self.seconds / self.rate


class _Stopwatch(ProgressBar):
    def __init__(self, model: Any) -> None:
        super().__init__(shown=False)
        self.model = model
        self.tokens = 0
        self.rates: list[float] = []

    def begin(self, total: int, done: int) -> None:
        self.model.get_input_embeddings().register_forward_pre_hook(self._count)
        self.rates.append(matrix_rate(self.model.device))
        self.start = self._sampled = time.perf_counter()

    def advance(self, finished: Sequence[int], nodes: int) -> None:
        if (paused := time.perf_counter()) - self._sampled > RATE_EVERY:
            self.rates.append(matrix_rate(self.model.device))
            self._sampled = time.perf_counter()
            self.start += self._sampled - paused

    def _count(self, _module: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        self.tokens += inputs[0].numel()


def time_kdps(name: str, prompts: Sequence[str], **options: Any) -> Timing:
    settings = MeasureOptions.from_keywords({"chat": False, "dtype": "float32", **options})
    checked = check_model(name, settings, print)
    if not isinstance(checked, CausalModel):
        raise SystemExit(f"{name} is not a causal language model.")
    model = checked.loaded.model
    watch, needed = _Stopwatch(model), 0
    scores: dict[Search, list[float]] = defaultdict(list)
    advance = Search.advance

    def counting(search: Search, answers: Sequence[Children]) -> None:
        nonlocal needed
        scores[search] += search._step.score.tolist()
        advance(search, answers)
        if not search.queries:
            needed += int((np.array(scores.pop(search)) >= search.leaders.floor).sum())

    with tempfile.TemporaryDirectory() as folder, patch.object(Search, "advance", counting):
        spec = ModelSpec(model=checked, settings=settings)
        measure_into(Path(folder), [Prompt(p) for p in prompts], spec, watch, resumable=False)
        seconds = time.perf_counter() - watch.start
        results = Run(Path(folder), MeasureOptions).results_as(RaceResult)
    if failed := [result for result in results if result.error]:
        raise SystemExit(f"Prompt {failed[0].index} failed: {failed[0].error}")
    nodes = sum({prompts[result.index]: result.nodes for result in results}.values())
    return Timing(
        seconds=seconds,
        prompts=len(prompts),
        proven=sum(result.status == "exact" for result in results),
        nodes=nodes,
        needed=needed,
        tokens=watch.tokens,
        flops=useful_flops(model, watch.tokens, nodes),
        rate=statistics.median(watch.rates),
        gigabytes=peak_gigabytes(),
        scores=list(map(pair_of, results)),
    )


HEADER = (
    "| Case | Seconds | Nodes | Proven | Tokens/s | Matrix GFLOP/s | Share | Nodes over needed | Peak GB |\n"
    + "|---" * 9
    + "|"
)


def row(case: str, t: Timing) -> str:
    return (
        f"| {case} | {t.seconds:.1f} | {t.nodes:,} | {t.proven}/{t.prompts} | {t.tokens / t.seconds:,.0f} "
        f"| {t.rate / 1e9:,.0f} | {t.share:.0%} | {t.nodes / t.needed:.3f} | {t.gigabytes:.2f} |"
    )
