"""From runs to their exact planes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kdps.arrays import Floats
from kdps.errors import KdpsError, PromptError
from kdps.grading.normalizing import normalized
from kdps.grading.rows import row_targets
from kdps.report.plane.outcomes import outcomes_for
from kdps.report.plane.placing import Plane, planes_of
from kdps.report.plane.scores import Scores
from kdps.report.view import View
from kdps.store.records import Prompt, Result

POWER_STEPS = 30


class Shown(NamedTuple):
    """Some results of a run, each with its prompt."""

    view: View[Any]
    results: Sequence[Result]
    prompts: Sequence[Prompt]

    @staticmethod
    def of(view: View[Any], results: Sequence[Result]) -> "Shown":
        return Shown(view, results, view.run.prompts.take([result.index for result in results]))

    @property
    def is_wrong(self) -> list[bool]:
        return [getattr(result, "correct", None) is False for result in self.results]


def planes_for(
    runs: Sequence[Shown], wanted: Sequence[str] = (), *, insists: bool = False, are_paired: bool = False
) -> list[Plane] | None:
    """The runs on one plane, unless they have no outcomes for one. If they `are_paired`, all list the same prompts."""
    has_target = all(run.view.settings.target is not None for run in runs)
    versions = list(map(_scores, runs))
    outcomes = outcomes_for(
        [each for rows in versions for each in rows], wanted, has_target=has_target, insists=insists
    )
    if outcomes is None or not all(map(any, versions)):
        return None
    heights = []
    if len(outcomes.names) == 2:
        heights = [_heights(runs[0])] * len(runs) if are_paired else list(map(_heights, runs))
    return planes_of(outcomes, versions, heights)


def heights_by_text(prompts: Sequence[Prompt]) -> Floats:
    """From 0 to 1, so that prompts which begin alike lie together."""
    return _ranks([prompt.text for prompt in prompts])


def _scores(run: Shown) -> list[Scores | None]:
    view = run.view
    rows = [
        None if result.error else view.scores(result, prompt)
        for result, prompt in zip(run.results, run.prompts, strict=True)
    ]
    if view.settings.target is None or all(scores.is_closed for scores in rows if scores):
        return rows
    of_all = {text for prompt in view.run.prompts for text in _targets(view, prompt)}

    def with_rivals(scores: Scores, prompt: Prompt) -> Scores:
        own = _targets(view, prompt)
        names = (normalized(score.name) for score in scores.listed)
        marked = zip(scores.listed, names, strict=True)
        return scores._replace(
            listed=[score._replace(is_rival=name in of_all and name not in own) for score, name in marked]
        )

    return [scores and with_rivals(scores, prompt) for scores, prompt in zip(rows, run.prompts, strict=True)]


def _targets(view: View[Any], prompt: Prompt) -> set[str]:
    try:
        return set(map(normalized, row_targets(view.settings, view.manifest.labels, prompt).targets))
    except PromptError:  # The prompt has failed for it.
        return set()


def _heights(run: Shown) -> Floats:
    """By the first principal component of the hidden states, where the run has those."""
    places = [at for at, result in enumerate(run.results) if not result.error]
    try:
        states = run.view.run.embeddings([run.results[at].index for at in places])
    except KdpsError:
        return heights_by_text(run.prompts)
    states -= states.mean(axis=0)
    axis = np.random.default_rng(0).standard_normal(states.shape[1:], dtype=np.float32)
    for _ in range(POWER_STEPS):
        axis = (states @ axis) @ states
        axis /= np.linalg.norm(axis) or 1
    heights = np.zeros(len(run.results))
    heights[places] = _ranks((states @ axis).tolist())
    return heights


def _ranks(keys: Sequence[Any]) -> Floats:
    """Equal keys have one rank."""
    ranks = {key: at for at, key in enumerate(sorted(set(keys)))}
    return np.array([(ranks[key] + 0.5) / len(ranks) for key in keys])
