"""The best response over the plane through three prompts' embeddings."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Floats
from kdps.paper.boundary.probe import Probe
from kdps.paper.boundary.regions import answer, nearest_known
from kdps.store.records import RaceResult
from kdps.store.slices import Axis, Slice, Spot

MARGIN = 0.15  # Around the anchors, as a share of their extent.
FIRST_SCAN = 16  # The coarsest grid has at least this many steps along a side.


def search_plane(
    probe: Probe, prompts: Sequence[str], corners: Floats, resolution: int, alignment: str
) -> Slice:
    """Find the answer in every cell of the plane, measuring only beside borders.

    Each finer grid takes its answers from the nearest measured point. It is measured until both
    sides of every border are, so a border is followed wherever it leads.
    """
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
    side = np.ptp(corners, axis=0).max() * (1 + 2 * MARGIN)
    xs, ys = np.linspace(middle - side / 2, middle + side / 2, resolution).T
    to_weights = np.linalg.inv(np.column_stack([corners, np.ones(3)]))
    labels = np.full((resolution, resolution), -1)  # [y, x]
    numbers: dict[Hashable, int] = {}
    spots: list[Spot] = []
    measured: dict[tuple[int, int], tuple[tuple[float, ...], RaceResult]] = {}

    def measure(chosen: NDArray[np.bool_]) -> None:
        rows, columns = (each.tolist() for each in np.nonzero(chosen))
        weights = np.column_stack([xs[columns], ys[rows], np.ones(len(rows))]) @ to_weights
        points = [tuple(each) for each in weights.round(9).tolist()]
        for row, column, point, result in zip(rows, columns, points, probe.measure(points), strict=True):
            measured[row, column] = point, result
            labels[row, column] = numbers.setdefault(answer(result), len(numbers))
            spots.append(Spot(result.index, float(xs[column]), float(ys[row])))

    strides = [2**power for power in range(max(1, ((resolution - 1) // FIRST_SCAN).bit_length()))][::-1]
    lattices = [
        np.ix_(*[np.union1d(np.arange(0, resolution, stride), [resolution - 1])] * 2) for stride in strides
    ]
    chosen = np.zeros(labels.shape, dtype=bool)
    chosen[lattices[0]] = True
    chosen[np.abs(ys - corners[:, 1:]).argmin(axis=1), np.abs(xs - corners[:, :1]).argmin(axis=1)] = True
    measure(chosen)
    for lattice in lattices:
        while True:
            chosen[:] = False
            filled = nearest_known(labels, labels >= 0)
            chosen[lattice] = _beside_border(filled[lattice]) & (labels[lattice] < 0)
            if not chosen.any():
                break
            measure(chosen)

    results = probe.measure([tuple(weights) for weights in np.eye(3).tolist()])
    anchors = {n: Spot(r.index, x, y) for n, r, (x, y) in zip("ABC", results, corners.tolist(), strict=True)}
    axes = [Axis("x", xs.tolist()), Axis("y", ys.tolist())]
    leads = _leads(probe, measured) if probe.odds_width is None else []
    return Slice("plane", list(prompts), axes, spots, anchors, alignment, leads)


def _leads(
    probe: Probe, measured: dict[tuple[int, int], tuple[tuple[float, ...], RaceResult]]
) -> list[tuple[int, int, float]]:
    """Each point's lead over the answer across a border, unless that is simply its gap."""
    places = {cell: at for at, cell in enumerate(measured)}
    pairs = []
    contests = []
    for (row, column), (point, result) in measured.items():
        for cell in (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1):
            other = measured[cell][1] if cell in measured else result
            own = result.best_tokens
            theirs = other.best_tokens
            if own and theirs and answer(other) != answer(result) and theirs != result.runner_up_tokens:
                pairs.append((places[row, column], places[cell]))
                contests.append((point, tuple(own), tuple(theirs)))
    distinct = list(dict.fromkeys(contests))
    leads = dict(zip(distinct, probe.leads(distinct), strict=True))
    return [
        (*pair, leads[contest])
        for pair, contest in zip(pairs, contests, strict=True)
        if 0 < leads[contest] < np.inf
    ]


def _beside_border(labels: NDArray[np.int64]) -> NDArray[np.bool_]:
    padded = np.pad(labels, 1, mode="edge")
    around = np.stack([padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]])
    beside: NDArray[np.bool_] = np.asarray((around != labels).any(axis=0))
    return beside
