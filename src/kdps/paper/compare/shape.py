"""Statistics of a surface's shape, as functions of the prompts' weights in a bootstrap sample."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

from kdps.arrays import Floats
from kdps.paper.compare.findings import Change

Statistic: TypeAlias = Callable[[Floats], float]
Neighbours: TypeAlias = NDArray[np.int64]

SHAPES = ("roughness", "relative_roughness", "spikes", "fragmentation")
NEIGHBOURS = 10
LINKS = 3  # Neighbours that join patches. With all ten, nearly everything would be one patch.
FEWEST = 20
RESAMPLES = 1000
SHUFFLES = 100
# With this many prompts a statistic is close to normal and varies little, so fewer repeats do.
MANY = 5000
FEWER_RESAMPLES = 200
FEWER_SHUFFLES = 5


def mean_of(values: Sequence[float] | Floats) -> Statistic:
    array = np.asarray(values, dtype=float)
    return lambda weights: float(weights @ array / weights.sum())


def shape_of(gaps: Floats, neighbours: Neighbours) -> dict[str, Statistic]:
    """The `SHAPES`, which docs/paper/compare.md defines.

    A pair of prompts weighs the product of their weights, and neighbours stay fixed across
    bootstrap samples. That makes the intervals somewhat too wide, most of all for fragmentation.
    """
    around = gaps[neighbours]
    order = np.argsort(gaps)
    steps = _per_link(np.abs(gaps[:, None] - around), neighbours)
    links = _per_link(np.ones_like(around), neighbours)
    rises = np.diff(gaps[order])

    def roughness(weights: Floats) -> float:
        return float(weights @ (steps @ weights) / max(weights @ (links @ weights), 1e-30))

    def relative_roughness(weights: Floats) -> float:
        below = weights[order].cumsum()[:-1]  # The weight under each step between sorted gaps.
        spread = 2 * (rises @ (below * (weights.sum() - below)))
        spread /= weights.sum() ** 2 - weights @ weights
        return roughness(weights) / float(spread) if spread > 0 else 0.0

    spikes = gaps - around.max(axis=1) > np.ptp(np.quantile(gaps, [0.25, 0.75]))
    statistics = roughness, relative_roughness, mean_of(spikes), _fragmentation(gaps, neighbours[:, :LINKS])
    return dict(zip(SHAPES, statistics, strict=True))


def shuffled_shape(gaps: Floats, neighbours: Neighbours) -> dict[str, float]:
    """The permutation baseline: each shape's mean with the gaps shuffled among the prompts."""
    random = np.random.default_rng(0)
    ones = np.ones(len(gaps))
    shapes = (
        shape_of(random.permutation(gaps), neighbours)
        for _ in range(SHUFFLES if len(gaps) < MANY else FEWER_SHUFFLES)
    )
    means = np.mean([[statistic(ones) for statistic in shape.values()] for shape in shapes], axis=0)
    return dict(zip(SHAPES, means.tolist(), strict=True))


def change(before: Statistic, after: Statistic, count: int) -> Change:
    """The change of a statistic, with a 95% interval from the paired bootstrap."""
    ones = np.ones(count)
    old = before(ones)
    new = after(ones)
    changes = np.array([after(weights) - before(weights) for weights in _resamples(count)])
    if count < MANY:
        low, high = np.quantile(changes, [0.025, 0.975])
    else:
        low, high = changes.mean() + np.array([-1.96, 1.96]) * changes.std(ddof=1)
    return Change(before=old, after=new, change=new - old, low=float(low), high=float(high))


def _resamples(count: int) -> Iterator[Floats]:
    random = np.random.default_rng(0)
    for _ in range(RESAMPLES if count < MANY else FEWER_RESAMPLES):
        yield np.bincount(random.integers(count, size=count), minlength=count).astype(float)


def _per_link(values: Floats, neighbours: Neighbours) -> csr_array:
    """A matrix [prompts, prompts] with the values [prompts, neighbours] of the links."""
    starts = np.arange(0, neighbours.size + 1, neighbours.shape[1])
    return csr_array((values.ravel(), neighbours.ravel(), starts), shape=(len(neighbours),) * 2)


def _fragmentation(gaps: Floats, linked: Neighbours) -> Statistic:
    """Patches per prompt. Each link of a spanning forest removes one, so links are resampled."""
    thirds = np.searchsorted(np.quantile(gaps, [1 / 3, 2 / 3]), gaps)
    own, rank = np.nonzero(thirds[:, None] == thirds[linked])
    ends = own.astype(np.int32), linked[own, rank].astype(np.int32)  # SciPy 1.15 needs int32.
    links = coo_array((rank + 1.0, ends), shape=(len(gaps), len(gaps)))
    first, second = minimum_spanning_tree(links).nonzero()
    shares = _per_link(np.full(linked.shape, 1 / linked.shape[1]), linked)

    def patches(weights: Floats) -> float:
        return float(1 - weights[first] @ weights[second] / max(weights @ (shares @ weights), 1e-30))

    return patches
