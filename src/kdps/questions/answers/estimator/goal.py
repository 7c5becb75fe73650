"""When one prompt's odds are known well enough."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from kdps.grading.reading import Graded

# Where the user gives no width, a prompt gets this many whole replies, or this many nodes if that is more.
MOST_REPLIES = 16
MOST_NODES = 2000
SHORT = 8  # Tokens of a short answer.
SHORT_TEXT = 32  # Of one that is a reply's whole text. Its unlikely wordings run longer than its likely ones.
LEAST_DRAWS = 2  # Fewer show no variance.


@dataclass(frozen=True, kw_only=True)
class Goal:
    """The prompt's own intervals become `width` wide: `always`, or `if_short`, where its answers are short.

    They may stay wider once the `right` answers are on one side of `threshold`. The mean over prompts
    needs `rate` draws for each unit of open mass, or that many `draws` once the mass is known.
    """

    width: float
    confidence: float
    narrows: Literal["always", "if_short", "never"] = "always"
    right: Collection[str] = ()
    threshold: float | None = None
    rate: float = 0.0
    draws: int = 0


def most_draws(length: float) -> float:
    """The most draws of that length that a prompt gets where the user gives no width."""
    return max(MOST_REPLIES, MOST_NODES / length)


def mean_length(draws: Sequence[Graded]) -> float:
    """About how many nodes a draw takes. Without a tree, that is one."""
    return fmean(len(draw.reply.tokens) or 1 for draw in draws)
