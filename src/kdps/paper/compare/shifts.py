"""How far a change moved a prompt: the signed change in the lead of its first answer."""

import math
from collections.abc import Sequence

from kdps.paper.compare.pairs import Pair
from kdps.report.plane.scores import Scores
from kdps.report.run import Run
from kdps.store.records import RaceResult


def shifts_of(pairs: Sequence[Pair], first: Run, other: Run) -> list[float | None]:
    views = first.view, other.view

    def scores(side: int, result: RaceResult | None, pair: Pair) -> Scores | None:
        is_needed = result and pair.verdict in ("changed", "undecided")
        return views[side].scores(result, pair.prompt) if result and is_needed else None

    return [_shift(pair, scores(0, pair.before, pair), scores(1, pair.after, pair)) for pair in pairs]


def _shift(pair: Pair, before: Scores | None, after: Scores | None) -> float | None:
    """A first answer that has lost, and whose later score isn't known, counts as the runner-up: the least loss."""
    if not (pair.before and pair.after) or pair.before.gap is None or pair.after.gap is None:
        return None
    if pair.verdict == "unchanged":
        return pair.after.gap - pair.before.gap
    lead = -pair.after.gap
    if before and after:
        value = max((each.value for each in after.listed if each.name == before.best.name), default=-math.inf)
        if value > -math.inf:
            lead = min(lead, value - after.best.value)
    return lead - pair.before.gap
