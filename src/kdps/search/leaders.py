"""The responses seen so far that decide a result, and the floor under which no other can."""

import math
from bisect import insort
from collections.abc import Callable
from dataclasses import dataclass, field

from kdps.models.prefixes import Tokens
from kdps.search.stopping import Ending


@dataclass(frozen=True)
class Response:
    """A finished response. Those with one `key` are one answer; without a key, each is its own."""

    tokens: Tokens
    logprob: float
    ending: Ending | None = None
    key: str | None = None


def logprob(response: Response | None) -> float:
    return response.logprob if response else -math.inf


@dataclass
class Target:
    """The best right and wrong responses. If `closed`, every right one is offered beforehand."""

    is_right: Callable[[Response], bool]
    closed: bool
    right: Response | None = None
    wrong: Response | None = None

    @property
    def floor(self) -> float:
        return min(logprob(self.wrong), 0.0 if self.closed else logprob(self.right))

    def offer(self, response: Response) -> None:
        if self.is_right(response):
            if _beats(response, self.right):
                self.right = response
        elif _beats(response, self.wrong):
            self.wrong = response


@dataclass
class Leaders:
    """The best response, and the best with another answer. Ties go to the lower token ids.

    With `eta`, every response down to that far under the runner-up is kept too. So are the `ranked` likeliest.
    """

    eta: float | None = None
    target: Target | None = None
    best: Response | None = None
    runner_up: Response | None = None
    ranked: int = 0
    ranking: list[Response] = field(default_factory=list)
    _near: list[Response] = field(default_factory=list)

    @property
    def floor(self) -> float:
        """The log-probability under which no response can change the result."""
        target_floor = self.target.floor if self.target else 0.0
        return min(logprob(self.runner_up) - (self.eta or 0.0), target_floor, self.ranking_floor)

    @property
    def ranking_floor(self) -> float:
        if len(self.ranking) < self.ranked:
            return -math.inf
        return self.ranking[-1].logprob if self.ranked else 0.0

    @property
    def near(self) -> list[Response]:
        """The responses within `eta` of the runner-up, which is one of them."""
        if self.best is None:
            return []
        lowest = logprob(self.runner_up) - (self.eta or 0.0)
        return [r for r in self._near if r.logprob >= lowest and _are_rivals(r, self.best)]

    def offer(self, response: Response) -> None:
        if self.eta is not None:
            self._near.append(response)
        if self.ranked and all(response.tokens != each.tokens for each in self.ranking):
            insort(self.ranking, response, key=lambda each: (-each.logprob, each.tokens))
            del self.ranking[self.ranked :]
        if self.target:
            self.target.offer(response)
        if self.best is None or _beats(response, self.best):
            if self.best and _are_rivals(response, self.best):
                self.runner_up = self.best
            self.best = response
        elif _are_rivals(response, self.best) and _beats(response, self.runner_up):
            self.runner_up = response


def _are_rivals(response: Response, other: Response) -> bool:
    return response.tokens != other.tokens if response.key is None else response.key != other.key


def _beats(response: Response, other: Response | None) -> bool:
    return other is None or (-response.logprob, response.tokens) < (-other.logprob, other.tokens)
