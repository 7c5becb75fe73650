"""The interval that is certain to hold the true gap."""

import math
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Certificate:
    """The `gap` between two responses, and the interval [`low`, `high`] that holds the true one.

    `high` is None where there is no upper limit. `low` is None only where no runner-up can exist.
    """

    status: Literal["exact", "bounded"]
    gap: float | None
    low: float | None
    high: float | None


def certify(best: float, runner_up: float, unexplored: float, *, keyed: bool = False) -> Certificate:
    """Bound the true gap from three log-probabilities, each −inf where there is none.

    `unexplored` is the highest log-probability that any unreported response could have. If
    responses are `keyed`, one of those could be a better wording of the best answer.
    """
    if best == -math.inf:
        return Certificate("bounded", None, 0.0, None)
    if runner_up == -math.inf:
        if unexplored == -math.inf:
            return Certificate("exact", None, None, None)
        return Certificate("bounded", None, max(best - unexplored, 0.0), None)
    gap = best - runner_up
    if unexplored <= runner_up:
        return Certificate("exact", gap, gap, gap)
    if unexplored <= best:
        return Certificate("bounded", gap, best - unexplored, gap)
    high = unexplored - runner_up if keyed else max(unexplored - best, gap)
    return Certificate("bounded", gap, 0.0, high)


def tolerance(token_error: float, length: int) -> float:
    """The most that rounding moves a gap at this length. Errors add up like a random walk."""
    return float(f"{max(token_error, 1e-5) * math.sqrt(2 * length):.2g}")
