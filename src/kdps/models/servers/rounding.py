"""Tells from a server's log-probabilities whether its logits have 16 bits, and how far apart the highest can lie.

Log-probabilities differ as their logits do, but hide how large those are. And the steps between floats grow with
their size, so the top of a table, where gaps are decided, is coarser than its tail.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Floats
from kdps.models.servers.interface import Table

BITS = {"bfloat16": 8, "float16": 11}  # Significant ones.
CONFIDENT_LOGIT = 16.0  # A model that is sure of a token reaches this, even if it doesn't on the sample.
NOISE = 2e-5  # Of a log-probability in float32.


def logit_step(tables: Sequence[Table]) -> tuple[str, float] | None:
    """The type of the logits and their step at the top, if they have 16 bits."""
    scores = [np.array([score for score in table.values() if math.isfinite(score)]) for table in tables]
    behind = [each[0] - each[1:] for each in scores]
    if _are_multiples(np.concatenate(behind), 2.0**-10).mean() < 0.5:
        return None
    for name, bits in BITS.items():
        largest = [_largest_top(each, bits) for each in behind]
        if all(largest):
            return name, float(_step(np.array(max(CONFIDENT_LOGIT, *largest)), bits))
    return None


def _largest_top(behind: Floats, bits: int) -> float:
    """The largest size of a top logit from which such floats lie these distances down, or 0 if there is none."""
    sizes = np.outer(2.0 ** np.arange(-1, 8), 1 + np.arange(2 ** (bits - 1)) / 2 ** (bits - 1)).ravel()
    tops = np.concatenate([sizes, -sizes])
    others = tops[:, None] - behind
    return float(np.abs(tops[_are_multiples(others, _step(others, bits)).all(axis=1)]).max(initial=0))


def _step(logits: Floats, bits: int) -> Floats:
    steps: Floats = np.ldexp(1.0, np.frexp(logits)[1] - bits)
    return steps


def _are_multiples(values: Floats, steps: Floats | float) -> NDArray[np.bool_]:
    return np.abs(values - (values / steps).round() * steps) < NOISE
