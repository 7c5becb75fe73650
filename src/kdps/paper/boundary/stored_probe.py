"""Measures the points that a boundary search asks for, as a run whose prompts grow."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

from kdps.errors import PromptError
from kdps.models.prefixes import Tokens
from kdps.paper.boundary.mixture import NAMES, Mixture
from kdps.paper.boundary.probe import Point, Weights
from kdps.questions.answers.options import AnswersOptions
from kdps.report.run import Run
from kdps.runner.backlog import Observer, redone
from kdps.runner.question import question_of
from kdps.search.scheduler import run_searches
from kdps.search.scoring import Scoring
from kdps.sources.interface import Work
from kdps.sources.tree.source import Tree
from kdps.store.editions import is_outdated
from kdps.store.manifest import Manifest
from kdps.store.records import Prompt, RaceResult
from kdps.store.writer import RunWriter


class StoredProbe:
    """A `Probe` that stores its results, and doesn't measure a stored point again."""

    def __init__(
        self, writer: RunWriter, tree: Tree, manifest: Manifest, anchors: Sequence[Prompt], observer: Observer
    ) -> None:
        self.tolerance = manifest.tolerance
        settings = manifest.settings
        self.odds_width = settings.width if isinstance(settings, AnswersOptions) else None
        self._writer = writer
        self._tree = tree
        self._manifest = manifest
        self._anchors = anchors
        self._observer = observer
        self._prompts: list[Prompt] = []
        self._results: dict[int, RaceResult] = {}
        self._question = question = question_of(manifest)
        if list(writer.stored(question.result_type, question.due_fields, observer.notify)):
            run = Run(writer.folder, type(settings))
            self._prompts = list(run.prompts)
            kept = {r.index: r for r in run.results_as(RaceResult) if not question.is_due(r)}
            self._results = {
                at: r for at, r in kept.items() if not is_outdated(r.edition, at, manifest, self._prompts)
            }
            if len(kept) > len(self._results):
                observer.notify(redone(len(kept) - len(self._results)))
        self._indices = {_point(prompt): index for index, prompt in enumerate(self._prompts)}
        observer.begin(0, 0)

    @property
    def is_complete(self) -> bool:
        """Whether the folder holds points, and all of them have a current result."""
        return 0 < len(self._results) == len(self._prompts)

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture(self._tree, self._question.plan, self._anchors, self._observer.notify)

    def measure(self, points: Sequence[Point]) -> list[RaceResult]:
        for point in points:
            if self._indices.setdefault(point, len(self._prompts)) == len(self._prompts):
                self._prompts.append(_prompt(point))
        indices = [self._indices[point] for point in points]
        due = [index for index in dict.fromkeys(indices) if index not in self._results]
        if due:
            manifest = replace(self._manifest, prompt_count=len(self._prompts))
            self._writer.begin(manifest, self._prompts)
            self._observer.expect(len(due))
            wanted = {index: _point(self._prompts[index]) for index in due}
            blends = {
                at: self.mixture.tokens(point) for at, point in wanted.items() if not isinstance(point, str)
            }
            # Choices follow a blend as they follow each of the anchors.
            prompts = {index: self._anchors[0] if index in blends else self._prompts[index] for index in due}
            work = [Work(index, prompt, self._question.plan) for index, prompt in prompts.items()]
            for nodes, finished in self._tree.run(work, blends):
                for index, result, embedding in finished:
                    if isinstance(result, PromptError):
                        result = self._question.failure(str(result))
                    self._results[index] = cast(RaceResult, replace(result, index=index))
                    self._writer.add(self._results[index], embedding)
                self._writer.save_if_due()
                self._observer.advance([self._results[each.number].nodes for each in finished], nodes)
        return [self._results[index] for index in indices]

    def leads(self, contests: Sequence[tuple[Weights, Tokens, Tokens]]) -> list[float]:
        prompts = ((at, self.mixture.tokens(weights)) for at, (weights, _, _) in enumerate(contests))
        steps = run_searches(self._tree.engine.model, prompts, lambda at, p: Scoring(p, contests[at][1:]))
        scores = {at: scoring.logprobs for _, finished in steps for at, scoring in finished}
        return [scores[at][first] - scores[at][second] for at, (_, first, second) in enumerate(contests)]


def _prompt(point: Point) -> Prompt:
    if isinstance(point, str):
        return Prompt(point)
    terms = " + ".join(f"{weight:.4f} {name}" for weight, name in zip(point, NAMES, strict=False))
    return Prompt(terms.replace("+ -", "− "), columns={"weights": list(point)})


def _point(prompt: Prompt) -> Point:
    weights = prompt.columns.get("weights")
    return tuple(weights) if isinstance(weights, list) else prompt.text
