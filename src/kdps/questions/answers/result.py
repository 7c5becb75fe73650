"""What `kdps answers` stores for a prompt, and how that follows from the estimates."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TypedDict

from kdps.questions.answers.search.estimates import Estimates, Leader
from kdps.questions.answers.search.tally import Tally
from kdps.store.records import Result


class AnswerOdds(TypedDict):
    """One answer's probability, with its statistical interval and its proven one. Unless found, it has no `p`."""

    answer: str
    example: str | None
    p: float | None
    low: float
    high: float
    proven_low: float
    proven_high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class OddsResult(Result):
    """The race of `Result` is between the two likeliest answers, each shown by its example."""

    answers: list[AnswerOdds] | None = None
    leader: Leader | None = None
    no_answer: float | None = None
    cut_off: float | None = None
    unassigned: float | None = None
    other_high: float | None = None
    entropy: float | None = None
    width: float | None = None
    draws: int | None = None
    p_right: float | None = None
    p_right_low: float | None = None
    p_right_high: float | None = None
    choice_logprobs: list[float] | None = None

    @property
    def is_proven(self) -> bool:
        return self.leader == "proven"

    def is_above(self, threshold: float | None) -> bool | None:
        """Whether the probability of being right is above the threshold. None if that isn't known."""
        if threshold is None or self.p_right_low is None or self.p_right_high is None:
            return None
        return None if self.p_right_low <= threshold <= self.p_right_high else self.p_right_low > threshold


def odds_result(tally: Tally, estimates: Estimates, right: Collection[str], tolerance: float) -> OddsResult:
    """The result for the `right` answers, if any. A gap that is known to within `tolerance` is exact."""
    answers = [
        AnswerOdds(
            answer=answer,
            example=tally.examples[answer].text if answer in tally.examples else None,
            p=odds.p if answer in tally.examples else None,
            low=odds.low,
            high=odds.high,
            proven_low=odds.proven_low,
            proven_high=odds.proven_high,
        )
        for answer, odds in estimates.answers.items()
    ]
    low, high = _gap_interval(estimates)
    result = OddsResult(
        index=0,
        status="exact" if high is not None and high - low <= tolerance else "bounded",
        gap_low=low,
        gap_high=high,
        answers=answers,
        leader=estimates.leader,
        no_answer=estimates.no_answer.p if estimates.no_answer else 0.0,
        cut_off=estimates.cut_off,
        unassigned=estimates.unassigned if estimates.unassigned > 1e-9 else 0.0,
        other_high=estimates.any_other.high,
        entropy=estimates.entropy,
        width=estimates.width,
        draws=tally.draws.total(),
    )
    if low == math.inf:
        result = replace(result, status="exact", gap_low=None)
    result = _with_race(result, tally, [(each["answer"], each["p"]) for each in answers if each["p"]])
    return _with_target(result, estimates, right) if right else result


def _gap_interval(estimates: Estimates) -> tuple[float, float | None]:
    """The proven interval of the gap between the two answers that really are the likeliest."""
    every = [*estimates.answers.values(), estimates.any_other]
    lows = sorted([0.0, *(odds.proven_low for odds in every)], reverse=True)
    highs = sorted([0.0, *(odds.proven_high for odds in every)], reverse=True)
    low = _lead(lows[0], highs[1]) if estimates.leader == "proven" else 0.0
    return low, _lead(highs[0], lows[1]) if lows[1] else None


def _lead(p: float, contender: float) -> float:
    return math.log(p / contender) if contender else math.inf


def _with_race(result: OddsResult, tally: Tally, found: list[tuple[str, float]]) -> OddsResult:
    if not found:
        return replace(result, note="No response with an answer was found.")
    (first, p), example = found[0], tally.examples[found[0][0]]
    result = replace(
        result, best=example.text, best_tokens=list(example.tokens), best_logprob=math.log(p), best_key=first
    )
    if len(found) < 2:
        return replace(result, note="No second answer was found.")
    (second, contender), example = found[1], tally.examples[found[1][0]]
    return replace(
        result,
        gap=_lead(p, contender),
        potential=_lead(p, contender) ** 2,
        runner_up=example.text,
        runner_up_tokens=list(example.tokens),
        runner_up_logprob=math.log(contender),
        runner_up_key=second,
    )


def _with_target(result: OddsResult, estimates: Estimates, right: Collection[str]) -> OddsResult:
    odds = estimates.of_any(right)
    best_right, best_wrong = (
        max((each.p for answer, each in estimates.answers.items() if (answer in right) == side), default=0.0)
        for side in (True, False)
    )
    return replace(
        result,
        p_right=odds.p if odds.p or not odds.high else None,
        p_right_low=odds.low,
        p_right_high=odds.high,
        width=max(estimates.width, odds.high - odds.low),
        correct=result.best_key in right,
        margin=_lead(best_right, best_wrong) if best_right and best_wrong else None,
        margin_proven=result.status == "exact"
        and not {result.best_key, result.runner_up_key}.isdisjoint(right),
    )
