"""The two best responses seen so far."""

import math
from dataclasses import dataclass

from kdps.models.interface import Tokens
from kdps.search.rules import Ending


@dataclass(frozen=True)
class Response:
    tokens: Tokens
    logprob: float
    ending: Ending


class Leaders:
    """Keeps the best response and the runner-up. Of equally likely ones, lower token ids come first."""

    def __init__(self) -> None:
        self.best: Response | None = None
        self.runner_up: Response | None = None

    @property
    def top(self) -> float:
        return self.best.logprob if self.best else -math.inf

    @property
    def floor(self) -> float:
        """No response under this log-probability can change the result."""
        return self.runner_up.logprob if self.runner_up else -math.inf

    def offer(self, response: Response) -> None:
        if _beats(response, self.best):
            self.best, self.runner_up = response, self.best
        elif _beats(response, self.runner_up):
            self.runner_up = response


def _beats(response: Response, other: Response | None) -> bool:
    return other is None or (-response.logprob, response.tokens) < (-other.logprob, other.tokens)
