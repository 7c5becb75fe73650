"""What one version is asked to do for a prompt in one step, and what comes of it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, TypedDict

from kdps.store.records import Result

Outcome: TypeAlias = Literal["right", "wrong", "unfinished"]


class Reply(TypedDict):
    """A reply as far as its outcome was open, with its log-probability, and how often it was drawn."""

    tokens: list[int]
    outcome: Outcome
    logprob: float
    count: int


class OpenPart(TypedDict):
    """The tokens after a prefix that are not `listed`, which hold a `share` of the prefix's `mass`."""

    prefix: list[int]
    mass: float
    share: float
    listed: list[int]


class Proving(TypedDict):
    """Take over the replies that are `proven` for the other version. Prove more if over `enough` is still open.

    No prefix under the `least` mass is expanded.
    """

    proven: list[Reply]
    enough: float
    least: float


class Work(TypedDict, total=False):
    """Prove, or else `score` the other version's replies and make that many `draws` from the `open` parts.

    A proof or the draws may take a `budget` of nodes.
    """

    proving: Proving
    score: list[Reply]
    draws: int
    open: list[OpenPart]
    seed: int
    budget: int


@dataclass(frozen=True, slots=True, kw_only=True)
class StepResult(Result):
    """The `replies` that were proven or drawn. A proof leaves `open` parts, and `dust` too fine to draw from."""

    replies: list[Reply] | None = None
    open: list[OpenPart] | None = None
    dust: float | None = None
    scores: list[float] | None = None  # The log-probability of each reply that was to be scored.
    wrong_reply: str | None = None  # The text of the likeliest wrong one.
