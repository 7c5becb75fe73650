"""A prompt's leak, as part of its result."""

import math
from dataclasses import fields, replace

from kdps.questions.answers.leaks.leak import Leak
from kdps.questions.answers.result import AnswerOdds, OddsResult

LEAK_FIELDS = [each.name for each in fields(OddsResult) if each.name.startswith("leak_")]


def with_leak(result: OddsResult, leak: Leak, budget: int) -> OddsResult:
    p, low, high, is_rough = leak.estimate or (None, leak.proven, leak.at_most, False)
    return replace(
        result,
        leak_p=p,
        leak_low=low,
        leak_high=high,
        leak_proven=leak.proven,
        leak_bound=leak.bound,
        leak_at_most=leak.at_most,
        leak_example=leak.example,
        leak_rough=is_rough,
        leak_counted=leak.is_counted,
        leak_hits=leak.hits,
        leak_clean=leak.clean,
        leak_draws=leak.draws,
        nodes=result.nodes + leak.nodes,
        budget=budget if leak.ran_out else result.budget,
    )


def leak_as_answers(leak: Leak) -> OddsResult:
    """The result of a run that asks only about leaks. Its answers are "yes" for a leak, and "no"."""
    result = OddsResult(index=0, status="bounded", leader="open", draws=leak.draws)
    if leak.estimate is None:
        return replace(result, answers=[])
    (p, low, high, _) = leak.estimate
    least = leak.proven
    yes = AnswerOdds(
        answer="yes", example=leak.example, p=p, low=low, high=high, proven_low=least, proven_high=1.0
    )
    no = AnswerOdds(
        answer="no", example=None, p=1 - p, low=1 - high, high=1 - low, proven_low=0.0, proven_high=1 - least
    )
    first, second = (yes, no) if p > 0.5 else (no, yes)
    gap = abs(math.log(p / (1 - p))) if 0 < p < 1 else None
    return replace(
        result,
        answers=[first, second],
        leader="open" if low <= 0.5 <= high else "likely",
        best_key=first["answer"],
        runner_up_key=second["answer"],
        gap=gap,
        potential=None if gap is None else gap**2,
        gap_low=0.0,
        width=high - low,
    )
