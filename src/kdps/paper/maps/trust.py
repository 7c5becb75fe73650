"""How far a map's terrain can be trusted: it must predict prompts that it was made without.

Clusters of like prompts often differ in height, which alone makes neighbours alike. So the detail is tested apart,
against heights that are shuffled within each cluster.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial import Delaunay, KDTree, QhullError
from scipy.stats import rankdata

from kdps.arrays import Floats, Ints

FOLDS = 10
SHUFFLES = 399
# With this many prompts, chance gives far less than any correlation that counts.
MANY = 2000
FEWER_SHUFFLES = 39
FEWEST = 20
CLUSTER = 25  # Prompts,
MOST_CLUSTERS = 30  # unless that would make more than this many.
WEAK = 0.1
STRONG = 0.5


class Correlation(NamedTuple):
    """Spearman's, of the held-out heights with their predictions, and what 97.5% of the shuffles stay under."""

    value: float
    by_chance: float

    @property
    def is_real(self) -> bool:
        return self.value > self.by_chance and self.value >= WEAK


@dataclass(frozen=True)
class Trust:
    overall: Correlation
    within_clusters: Correlation

    @property
    def is_meaningful(self) -> bool:
        return self.overall.is_real

    @property
    def verdict(self) -> str:
        if not self.is_meaningful:
            return "It does hardly better than chance: the terrain between the points means little."
        if self.within_clusters.is_real and self.within_clusters.value >= STRONG:
            return "The terrain is a fair guide between the points."
        return "Trust the heights of whole clusters, and not the terrain within one."


def trust_of(points: Floats, heights: Floats) -> Trust | None:
    """None with too few prompts or no spread. Equal prompts count once, since they would vouch for each other."""
    points, first = np.unique(points, axis=0, return_index=True)
    heights = heights[first]
    if len(points) < FEWEST or np.ptp(heights) == 0:
        return None
    corners, weights = held_out(points)
    with warnings.catch_warnings(action="ignore"):  # About a cluster that ends up empty.
        count = min(max(len(points) // CLUSTER, 1), MOST_CLUSTERS)
        clusters = kmeans2(points, count, minit="++", rng=0)[1]

    def predicted(own: Floats) -> Floats:
        values: Floats = (own[corners] * weights).sum(axis=1)
        return values

    return Trust(_tested(heights, predicted, np.zeros_like(clusters)), _tested(heights, predicted, clusters))


def held_out(points: Floats) -> tuple[Ints, Floats]:
    """For each prompt, the three [prompts, 3] that a terrain without its fold has around it, and their weights."""
    corners = np.empty((len(points), 3), dtype=np.int64)
    weights = np.zeros((len(points), 3))
    folds = np.random.default_rng(0).permutation(len(points)) % FOLDS
    for fold in range(FOLDS):
        out = np.flatnonzero(folds == fold)
        kept = np.flatnonzero(folds != fold)
        corners[out] = kept[KDTree(points[kept]).query(points[out])[1], None]
        weights[out] = 1 / 3
        try:
            triangles = Delaunay(points[kept])
        except QhullError:  # They lie on a line.
            continue
        found = triangles.find_simplex(points[out])
        inside = out[found >= 0]
        transforms = triangles.transform[found[found >= 0]]
        shares = np.einsum("nij,nj->ni", transforms[:, :2], points[inside] - transforms[:, 2])
        corners[inside] = kept[triangles.simplices[found[found >= 0]]]
        weights[inside] = np.column_stack([shares, 1 - shares.sum(axis=1)])
    return corners, weights


def _tested(heights: Floats, predicted: Callable[[Floats], Floats], clusters: Ints) -> Correlation:
    """A permutation test, with ranks and shuffles within the clusters."""
    sizes = np.bincount(clusters)
    middles = (sizes.cumsum() - (sizes - 1) / 2)[clusters]
    in_order = np.argsort(clusters, kind="stable")

    def ranks(values: Floats) -> Floats:
        centred: Floats = rankdata(clusters * (len(values) + 1) + rankdata(values.round(12))) - middles
        return centred / sizes[clusters]

    def correlation(own: Floats) -> float:
        first = ranks(own)
        second = ranks(predicted(own))
        return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))

    random = np.random.default_rng(0)
    by_chance = []
    for _ in range(SHUFFLES if len(heights) < MANY else FEWER_SHUFFLES):
        shuffled = np.empty_like(heights)
        shuffled[in_order] = heights[np.lexsort([random.random(len(heights)), clusters])]
        by_chance.append(correlation(shuffled))
    return Correlation(correlation(heights), float(np.quantile(by_chance, 0.975, method="higher")))
