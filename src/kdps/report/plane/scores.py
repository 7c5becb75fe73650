"""What one result knows of its answers' log-probabilities."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Score(NamedTuple):
    """An answer's log-probability, which lies from `low` to `high`. The `value` is −∞ if only a bound is known."""

    name: str
    value: float
    low: float
    high: float
    is_right: bool = False
    is_rival: bool = False  # Whether it is the target of another row, and not of its own.

    @staticmethod
    def exact(name: str, value: float, *, is_right: bool = False) -> "Score":
        return Score(name, value, value, value, is_right)

    @staticmethod
    def under(name: str, bound: float, *, is_right: bool = False) -> "Score":
        return Score(name, -math.inf, -math.inf, bound, is_right)


class Scores(NamedTuple):
    """No answer that isn't `listed` is above the `rest`. If it `is_closed`, all are listed, in the user's order."""

    listed: Sequence[Score]
    rest: float = -math.inf
    is_closed: bool = False
    has_best_right: bool = False  # Whether no right answer that isn't listed beats those that are.

    @property
    def best(self) -> Score:
        return max(self.listed, key=lambda score: score.value)


def closed_over(names: Iterable[str], known: Scores) -> Scores:
    """The scores of just these answers, of which those that aren't known get the bound on the rest."""
    by_name = {score.name: score for score in sorted(known.listed, key=lambda score: score.value)}
    return Scores([by_name.get(name) or Score.under(name, known.rest) for name in names], is_closed=True)


def log_of(chance: float | None) -> float:
    return math.log(chance) if chance else -math.inf
