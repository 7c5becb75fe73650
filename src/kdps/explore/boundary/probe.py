"""Measures the points that a boundary search asks for, as a run whose prompts grow."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

from kdps.explore.boundary.mixture import NAMES, Mixture
from kdps.models.interface import Tokens
from kdps.models.opening import Engine
from kdps.questions.results import Context
from kdps.runner.backlog import is_due
from kdps.runner.jobs import results_of
from kdps.runner.observer import Observer
from kdps.search.scheduler import run_searches
from kdps.search.scoring import Scoring
from kdps.store.manifest import Manifest
from kdps.store.reader import Run
from kdps.store.records import Prompt, Result
from kdps.store.writer import RunWriter

Weights: TypeAlias = tuple[float, ...]
Point: TypeAlias = str | Weights
"""A real prompt, or the weights of the anchors."""


class Probe:
    """A point that the folder already holds is not measured again."""

    def __init__(
        self,
        writer: RunWriter,
        engine: Engine,
        manifest: Manifest,
        anchors: Sequence[Prompt],
        observer: Observer,
    ) -> None:
        self.tolerance = manifest.tolerance
        self._writer, self._manifest, self._anchors, self._observer = writer, manifest, anchors, observer
        self._context = Context(engine)
        self._prompts: list[Prompt] = []
        self._results: dict[int, Result] = {}
        if list(writer.stored(observer.notify)):
            run = Run(writer.folder)
            self._prompts = list(run.prompts)
            self._results = {r.index: r for r in run.results if not is_due(r, engine.settings.budget)}
        self._indices = {_point(prompt): index for index, prompt in enumerate(self._prompts)}
        observer.begin(0, 0)

    @property
    def is_complete(self) -> bool:
        """Whether the folder holds points, and none of them is due."""
        return 0 < len(self._results) == len(self._prompts)

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture(self._context.engine, self._anchors, self._observer.notify)

    def measure(self, points: Sequence[Point]) -> list[Result]:
        for point in points:
            if self._indices.setdefault(point, len(self._prompts)) == len(self._prompts):
                self._prompts.append(_prompt(point))
        indices = [self._indices[point] for point in points]
        if due := [index for index in dict.fromkeys(indices) if index not in self._results]:
            self._writer.begin(replace(self._manifest, prompt_count=len(self._prompts)), self._prompts)
            self._observer.expect(len(due))
            work = ((index, self._prompts[index]) for index in due)
            for nodes, finished in results_of(self._context, work, self._encode):
                for index, result, embedding in finished:
                    self._results[index] = replace(result, index=index)
                    self._writer.add(self._results[index], embedding)
                self._writer.save_if_due()
                self._observer.advance(len(finished), nodes)
        return [self._results[index] for index in indices]

    def leads(self, contests: Sequence[tuple[Weights, Tokens, Tokens]]) -> list[float]:
        """At each point, the log-probability of the first response minus that of the second."""
        prompts = ((at, self.mixture.tokens(weights)) for at, (weights, _, _) in enumerate(contests))
        steps = run_searches(self._context.engine.model, prompts, lambda at, p: Scoring(p, contests[at][1:]))
        scores = {at: scoring.logprobs for _, finished in steps for at, scoring in finished}
        return [scores[at][first] - scores[at][second] for at, (_, first, second) in enumerate(contests)]

    def _encode(self, prompt: Prompt, length: int) -> Tokens:
        point = _point(prompt)
        return (
            self._context.engine.encode(prompt, length)
            if isinstance(point, str)
            else self.mixture.tokens(point)
        )


def _prompt(point: Point) -> Prompt:
    if isinstance(point, str):
        return Prompt(point)
    terms = " + ".join(f"{weight:.4f} {name}" for weight, name in zip(point, NAMES, strict=False))
    return Prompt(terms.replace("+ -", "− "), columns={"weights": list(point)})


def _point(prompt: Prompt) -> Point:
    return tuple(prompt.columns["weights"]) if prompt.columns else prompt.text
