"""A permutation test of whether neighbours on the map have similar gaps, as its terrain implies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

NEIGHBOURS = 10
SHUFFLES = 999
# With this many prompts, chance gives far less than any correlation that counts.
MANY = 5000
FEWER_SHUFFLES = 79
FEWEST = 20


@dataclass(frozen=True)
class Trust:
    """Spearman's correlation of a prompt's height with its neighbours' mean, and by chance."""

    correlation: float
    shuffled: tuple[float, float]  # The middle 95% of the correlations with the heights shuffled.
    p_value: float

    @property
    def is_meaningful(self) -> bool:
        return self.p_value <= 0.025 and self.correlation >= 0.1

    @property
    def verdict(self) -> str:
        if not self.is_meaningful:
            return (
                "Neighbours are hardly more alike than chance: the terrain between the points means little."
            )
        if self.correlation < 0.5:
            return "Neighbours are somewhat alike: trust broad regions, not the detail between the points."
        return "Neighbours are alike: the terrain is a fair guide between the points."


def trust_of(points: NDArray[np.float64], heights: NDArray[np.float64]) -> Trust | None:
    """How alike neighbours are, or None with too few prompts or no spread.

    Equal prompts count once, since they would vouch for each other.
    """
    points, first = np.unique(points, axis=0, return_index=True)
    heights = heights[first]
    if len(points) < FEWEST or np.ptp(heights) == 0:
        return None
    # These take seconds to load, which a comparison without pictures is spared.
    from scipy.spatial import KDTree
    from scipy.stats import rankdata

    neighbours = KDTree(points).query(points, k=NEIGHBOURS + 1)[1][:, 1:]
    ranks = rankdata(heights)

    def correlation(order: NDArray[np.int64]) -> float:
        around = rankdata(heights[order][neighbours].mean(axis=1))
        return float(np.corrcoef(ranks[order], around)[0, 1]) if np.ptp(around) else 0.0

    random = np.random.default_rng(0)
    observed = correlation(np.arange(len(points)))
    shuffles = SHUFFLES if len(points) < MANY else FEWER_SHUFFLES
    shuffled = np.array([correlation(random.permutation(len(points))) for _ in range(shuffles)])
    low, high = np.quantile(shuffled, [0.025, 0.975])
    p_value = float(1 + (shuffled >= observed).sum()) / (shuffles + 1)
    return Trust(observed, (float(low), float(high)), p_value)
