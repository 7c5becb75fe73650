"""The exact boundary over a closed set of answers: every one of them is scored."""

import math
from dataclasses import dataclass, replace

from kdps.questions.measure.options import MeasureOptions
from kdps.runner.closed_sets import ClosedSet
from kdps.runner.question import Question
from kdps.sources.interface import Plan, Source
from kdps.sources.tree.source import tree_of
from kdps.store.records import Prompt, RaceResult, Result


@dataclass(frozen=True, slots=True, kw_only=True)
class ChoicesResult(RaceResult):
    choice_mass: float | None = None
    choice_logprobs: list[float] | None = None


class Choices(Question[ChoicesResult]):
    """Which of the given answers is the likeliest, and by how much?"""

    result_type = ChoicesResult
    settings: MeasureOptions

    def plan(self, source: Source, prompt: Prompt) -> Plan[Result]:
        tree = tree_of(source)
        engine = tree.engine
        choices, right, _, rule = self.row_answers(source, prompt)
        closed = ClosedSet(engine, prompt, choices)
        answers = [rule.key(choice.text) if rule else None for choice in choices]

        def conclude(logprobs: list[float], nodes: int) -> Result:
            result = closed.race(ChoicesResult, logprobs, answers, right)
            return replace(
                result,
                choice_mass=sum(map(math.exp, dict(zip(closed.identities, logprobs, strict=True)).values())),
                choice_logprobs=logprobs,
                nodes=nodes,
                note="No second response is possible." if result.runner_up is None else None,
            )

        return closed.plan(right, conclude)

    def epsilon(self, given: float | None) -> float | None:
        return self.settings.decide if given is None else given
