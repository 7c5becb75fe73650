"""Which two or three outcomes a run's plane is about, and which answers each stands for."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kdps.arrays import Floats
from kdps.errors import KdpsError
from kdps.escaping import quoted
from kdps.grading.normalizing import normalized
from kdps.report.plane.scores import Score, Scores

# Okabe and Ito's colours, which stay distinct with the common kinds of colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#999933")
RIGHT, WRONG = PALETTE[:2]
GREY = "#666666"
OTHER = "another answer"
MOST_SUGGESTED = 8


@dataclass(frozen=True)
class Outcomes:
    """`place_of` gives the outcome of an answer, from its place in its list and its score.

    An outcome has the score of its best answer. If `is_lumped`, a border between two answers of one outcome may be
    nearer than those that are drawn. If it `shows_right`, a region tells whether its prompts are right.
    """

    names: Sequence[str]
    colours: Sequence[str]
    place_of: Callable[[int, Score], int]
    is_lumped: bool = False
    shows_right: bool = False
    axis: str = ""  # What x is, unless it is the difference of the first two outcomes' log-probabilities.
    single: Collection[int] = ()  # The outcomes that are one answer, so that no unlisted one adds to them.

    def table(self, rows: Sequence[Scores | None]) -> Floats:
        """The values, lower and upper bounds [3, rows, outcomes]. Whatever is unknown has the value −∞."""
        table = np.full((len(rows), len(self.names), 3), -math.inf)
        for row, scores in zip(table, rows, strict=True):
            if scores is None:
                continue
            best = [(-math.inf, -math.inf, -math.inf)] * len(self.names)
            complete = set(self.single)
            for at, score in enumerate(scores.listed):
                place = self.place_of(at, score)
                if self.shows_right and score.is_right and scores.has_best_right:
                    complete.add(place)
                value, low, high = best[place]
                best[place] = max(value, score.value), max(low, score.low), max(high, score.high)
            row[:] = best
            for place, (value, _, high) in enumerate(best):
                if place not in complete or value == -math.inf:
                    row[place, 2] = max(high, scores.rest)
        return table.transpose(2, 0, 1)


def outcomes_for(
    rows: Sequence[Scores | None],
    wanted: Sequence[str] = (),
    *,
    has_target: bool = False,
    insists: bool = False,
) -> Outcomes | None:
    """The outcomes that suit these results.

    Open responses without a target have none, unless some are `wanted` or the caller `insists`.
    """
    known = [scores for scores in rows if scores]
    if not known:
        return None
    is_closed = all(scores.is_closed for scores in known)
    lists = {tuple(score.name for score in scores.listed) for scores in known}
    is_one_set = is_closed and len(set(map(frozenset, lists))) == 1
    names = list(dict.fromkeys(score.name for scores in known for score in scores.listed))
    if wanted:
        return _named([_matching(name, names, known) for name in wanted], names)
    if (
        is_one_set
        and len(lists) == 1
        and all([score.is_right for score in scores.listed] == [False, True] for scores in known)
    ):
        return replace(_named(names, names), colours=[WRONG, RIGHT], shows_right=True)
    if is_one_set or (insists and not has_target and not is_closed):
        winners = Counter(scores.best.name for scores in known)
        commonest = sorted(names, key=winners.__getitem__, reverse=True)[: 3 if len(names) == 3 else 2]
        return _named(sorted(commonest, key=names.index), names) if len(names) > 1 else None
    if has_target:
        return _about_the_target(known)
    return _by_position(max(map(len, lists))) if is_closed else None


def _named(chosen: Sequence[str], names: Sequence[str]) -> Outcomes:
    """Those answers, and the best of any other `names`. Its place among all decides an answer's colour."""
    places = {name: at for at, name in enumerate(chosen)}
    colours: list[str] = []
    for name in chosen:
        first = names.index(name)
        turned = (PALETTE[(first + step) % len(PALETTE)] for step in range(len(PALETTE)))
        colours.append(next(colour for colour in turned if colour not in colours))
    others = [name for name in names if name not in places]
    if len(others) == 1:
        return _named([*chosen, *others], names)
    return Outcomes(
        [*chosen, OTHER] if others else chosen,
        [*colours, GREY],
        lambda _, score: places.get(score.name, 2),
        is_lumped=bool(others),
        single=range(len(chosen)),
    )


def _matching(wanted: str, names: Sequence[str], known: Sequence[Scores]) -> str:
    alike = [name for name in names if name == wanted] or [
        name for name in names if normalized(name) == normalized(wanted)
    ]
    if len(alike) != 1:
        commonest = Counter(scores.best.name for scores in known).most_common(MOST_SUGGESTED)
        examples = ", ".join(quoted(name, 30) for name in alike or dict(commonest))
        cause = "Several answers are like" if alike else "No prompt has the answer"
        raise KdpsError(f"{cause} {quoted(wanted)}. Give --outcomes two such as {examples}.")
    return alike[0]


def _about_the_target(known: Sequence[Scores]) -> Outcomes:
    """With wrong answers in two kinds, if most prompts have a score for each. Else most would be mere bounds."""

    def place_of(_: int, score: Score) -> int:
        if score.is_right:
            return 0
        return 1 if score.is_rival else 2

    three = Outcomes(
        ["right", "another row's target", OTHER],
        [RIGHT, WRONG, GREY],
        place_of,
        is_lumped=True,
        shows_right=True,
    )
    if not known[0].is_closed and np.isfinite(three.table(known)[0]).all(axis=1).mean() >= 0.5:
        return three
    return Outcomes(
        ["wrong", "right"], [WRONG, RIGHT], lambda _, score: score.is_right, is_lumped=True, shows_right=True
    )


def _by_position(count: int) -> Outcomes | None:
    """For choices that differ from row to row."""
    if count < 2:
        return None
    names = ["choice 1", "choice 2", "choice 3" if count == 3 else "a later choice"][:count]
    colours = [*PALETTE[:2], PALETTE[2] if count == 3 else GREY]
    return Outcomes(names, colours, lambda at, _: min(at, 2), is_lumped=count > 3)
