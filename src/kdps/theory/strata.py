"""Which side of a level ε of the potential a prompt is on (Corollary 4.4)."""

import math
from typing import Literal, TypeAlias

Stratum: TypeAlias = Literal["well", "isohypse", "barrier", "undecided"]


def stratum(low: float | None, high: float | None, epsilon: float, tolerance: float) -> Stratum:
    """The prompt's side of ε, from the certificate's interval and never from the estimate."""
    level = math.sqrt(epsilon)
    if low is None or low > level + tolerance:
        return "barrier"
    if high is None:
        return "undecided"
    if high < level - tolerance:
        return "well"
    return "isohypse" if level - tolerance <= low and high <= level + tolerance else "undecided"
