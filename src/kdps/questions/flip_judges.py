"""The answers of a prompt and of its variants: the best choice or label, or that of the greedy response."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from kdps.arrays import Floats
from kdps.errors import PromptError
from kdps.grading.choices import Choice
from kdps.grading.rows import RowAnswers
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens
from kdps.questions.closed_sets import spell
from kdps.questions.flip_result import FlipResult
from kdps.questions.results import race_result, with_margin
from kdps.search.leaders import Leaders, Response, Target, logprob
from kdps.search.scoring import Scoring
from kdps.search.tasks import Stages
from kdps.store.records import Prompt
from kdps.theory.certificate import certify

FARTHEST = 100.0  # Nats. A rival that can't be drawn counts as this far behind.


class Outcome(NamedTuple):
    """A variant's answer, which `is_other` than the prompt's, and `is_sure` if rounding can't change it."""

    text: str
    key: str
    is_other: bool
    is_sure: bool
    is_right: bool
    leads: Floats
    nodes: int
    label: str | None = None
    is_cut_off: bool = False  # By the token limit, while the answer could still change.

    @property
    def flips(self) -> bool:
        return self.is_other and self.is_sure


class Variant(NamedTuple):
    """A text's tokens, and how to find its answer. The model can't tell two with one `identity` apart."""

    tokens: Tokens
    identity: Hashable
    outcome: Callable[[OpenPrompt], Stages[Outcome]]


class Judge(Protocol):
    """Finds one prompt's answer, and then sets its variants against that."""

    def variant(self, prompt: Prompt, choices: Sequence[Choice]) -> Variant:
        """The variant with these choices, which are the row's under their new labels."""

    def own(self, opened: OpenPrompt) -> Stages[tuple[FlipResult, Outcome]]:
        """The result and the outcome of the prompt as written."""


class ChoiceJudge:
    """Scores every choice, or each of a classifier's labels."""

    def __init__(self, engine: Engine, prompt: Prompt, row: RowAnswers) -> None:
        if len({choice.context for choice in row.choices}) > 1:
            raise PromptError("Each choice has a context of its own, so there is no one prompt to edit.")
        self._engine, self._prompt, self._row = engine, prompt, row
        is_read = row.rule is not None and engine.labels is None
        self._keys = [row.rule.key(each.text) if row.rule and is_read else each.text for each in row.choices]
        self._right = {self._keys[at] for at in row.right}
        self._own_key = ""

    def variant(self, prompt: Prompt, choices: Sequence[Choice]) -> Variant:
        tokens, responses = self._spelled(prompt, choices)

        def outcome(opened: OpenPrompt) -> Stages[Outcome]:
            yield [scoring := Scoring(opened, responses)]
            return self._outcome([scoring.logprobs[each] for each in responses], choices, scoring.nodes)

        return Variant(tokens, (tokens, *responses), outcome)

    def own(self, opened: OpenPrompt) -> Stages[tuple[FlipResult, Outcome]]:
        choices = self._row.choices
        _, responses = self._spelled(self._prompt, choices)
        yield [scoring := Scoring(opened, responses)]
        logprobs = [scoring.logprobs[each] for each in responses]
        target = Target(lambda response: response.key in self._right, closed=True) if self._right else None
        leaders = Leaders(target=target)
        for tokens, score, key in zip(responses, logprobs, self._keys, strict=True):
            leaders.offer(Response(tokens, score, key=key))
        certificate = certify(logprob(leaders.best), logprob(leaders.runner_up), -math.inf)
        names = dict(zip(responses, (choice.text for choice in choices), strict=True))
        result = replace(
            with_margin(race_result(FlipResult, self._engine, leaders, certificate), target, -math.inf),
            best=names[leaders.best.tokens] if leaders.best else None,
            runner_up=names[leaders.runner_up.tokens] if leaders.runner_up else None,
            fork=None,
            fork_prefix=None,
            fork_best=None,
            fork_runner_up=None,
            choice_logprobs=logprobs,
        )
        self._own_key = result.best_key or ""
        return result, self._outcome(logprobs, choices, scoring.nodes)

    def _spelled(self, prompt: Prompt, choices: Sequence[Choice]) -> tuple[Tokens, list[Tokens]]:
        if self._engine.labels:
            return self._engine.encode(prompt, 1), [(at,) for at in range(len(choices))]
        spelled = spell(self._engine, prompt, choices)
        self._engine.encode(prompt, max(len(tokens) for _, tokens in spelled))
        return spelled[0][0], [tokens for _, tokens in spelled]

    def _outcome(self, logprobs: Sequence[float], choices: Sequence[Choice], nodes: int) -> Outcome:
        scores, keys, best = np.array(logprobs), np.array(self._keys), int(np.argmax(logprobs))
        is_own, key = keys == self._own_key, self._keys[best]
        gap = scores[best] - scores[keys != key].max(initial=-np.inf)
        leads = np.append(scores[is_own].max(initial=-np.inf) - scores[~is_own], FARTHEST)
        return Outcome(
            text=choices[best].text,
            key=key,
            is_other=key != self._own_key,
            is_sure=is_clear(gap, self._engine),
            is_right=key in self._right,
            leads=bounded(leads),
            nodes=nodes,
            label=choices[best].label if choices[best].is_listed else None,
        )


def is_clear(gap: float, engine: Engine) -> bool:
    """Whether the gap would exceed the tolerance in any other batch too."""
    return bool(gap > 2 * engine.tolerance)


def bounded(leads: Floats) -> Floats:
    return np.nan_to_num(leads).clip(-FARTHEST, FARTHEST)
