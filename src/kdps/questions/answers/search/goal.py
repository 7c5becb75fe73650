"""What the search for one prompt's odds is asked for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

# Where the user gives no width, a prompt gets this many whole replies, or this many nodes if that is more.
MOST_REPLIES, MOST_NODES = 16, 2000
SHORT = 8  # Tokens of a short answer,
SHORT_TEXT = (
    32  # or of one that is a reply's whole text. Its unlikely wordings run longer than its likely ones.
)
LEAST_DRAWS = 2  # Fewer show no variance.


class Reply(TypedDict):
    """A stored branch of a draw, with its probability, how many of its tokens were drawn, and its weight."""

    tokens: list[int]
    p: float
    length: int
    weight: float


@dataclass(frozen=True, kw_only=True)
class Goal:
    """When to stop.

    The prompt's own intervals become `width` wide: `always`, or `if_short`, where its answers are short. They may
    stay wider once the `right` answers are on one side of `threshold`.

    The mean over prompts needs `rate` draws for each unit of open mass, or that many `draws` once the mass is known.
    The `earlier` of them were drawn from an `earlier_mass`.
    """

    width: float
    confidence: float
    budget: int
    narrows: Literal["always", "if_short", "never"] = "always"
    right: Collection[str] = ()
    threshold: float | None = None
    rate: float = 0.0
    draws: int = 0
    earlier: Sequence[Sequence[Reply]] = ()
    earlier_mass: float = 0.0


def most_draws(length: float) -> float:
    """The most draws of that length that a prompt gets where the user gives no width."""
    return max(MOST_REPLIES, MOST_NODES / length)
