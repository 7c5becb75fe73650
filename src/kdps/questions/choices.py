"""The exact boundary over a closed set of answers: every one of them is scored."""

import math
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from kdps.grading.interface import NO_MATCH
from kdps.models.engine import Engine
from kdps.questions.closed_sets import LOW_MASS, LOW_MASS_HINT, ClosedSet
from kdps.questions.question import Hint, Plan, Question
from kdps.questions.results import race_result, with_margin
from kdps.search.leaders import Leaders, Response, Target, logprob
from kdps.search.rules import Rules
from kdps.settings.measuring import Settings
from kdps.settings.reading import Thresholds
from kdps.store.records import Prompt, Result
from kdps.theory.certificate import certify


@dataclass(frozen=True, slots=True, kw_only=True)
class ChoicesResult(Result):
    choice_mass: float | None = None
    choice_logprobs: list[float] | None = None


class Choices(Question[ChoicesResult]):
    """Which of the given answers is the likeliest, and by how much?"""

    result_type = ChoicesResult

    @staticmethod
    def applies(settings: Settings) -> bool:
        return settings.scores_choices and not (settings.odds or settings.edits)

    def plan(self, engine: Engine, rules: Rules, prompt: Prompt) -> Plan:
        choices, right, _, rule = self.row_answers(engine, prompt)
        closed = ClosedSet(engine, prompt, choices)
        identities, names = closed.identities, closed.names
        keys = [rule.key(choice.text) if rule else None for choice in choices]
        target = None
        if self.settings.target is not None:
            right_tokens, right_keys = (
                {identities[at] for at in right},
                {keys[at] for at in right} - {None, NO_MATCH},
            )
            target = Target(
                lambda response: response.tokens in right_tokens or response.key in right_keys, closed=True
            )

        def conclude(logprobs: list[float], nodes: int) -> Result:
            leaders = Leaders(target=target)
            for identity, score, key in zip(identities, logprobs, keys, strict=True):
                if score > -math.inf:
                    leaders.offer(Response(identity, score, key=key))
            certificate = certify(logprob(leaders.best), logprob(leaders.runner_up), -math.inf)
            result = replace(
                race_result(ChoicesResult, engine, leaders, certificate),
                best=names[leaders.best.tokens] if leaders.best else None,
                runner_up=names[leaders.runner_up.tokens] if leaders.runner_up else None,
                choice_mass=sum(map(math.exp, dict(zip(identities, logprobs, strict=True)).values())),
                choice_logprobs=logprobs,
                nodes=nodes,
                note=None if leaders.runner_up else "No rival response is possible.",
            )
            return with_margin(result, target, -math.inf)

        return closed.plan(right, conclude)

    def findings(self, results: Iterable[ChoicesResult], thresholds: Thresholds) -> Iterator[str]:
        if masses := [result.choice_mass for result in results if result.choice_mass is not None]:
            yield f"The choices hold {statistics.median(masses):.1%} of the probability (median)."

    def hints(self, result: ChoicesResult) -> Iterator[Hint]:
        if result.choice_mass is not None and result.choice_mass < LOW_MASS:
            yield LOW_MASS_HINT

    def _responses(self) -> str:
        return "given choices"
