"""The best response over a plane of embeddings, or over the values of a template's slots."""

from collections.abc import Hashable, Sequence
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt

from kdps.analysis.boundary.answers import Asker, answer, wording
from kdps.analysis.surface.terrain import Floats
from kdps.explore.boundary.slots import fill
from kdps.store.records import Result
from kdps.store.slices import Axis, Slice, Spot

MARGIN = 0.15  # Around the anchors, as a share of their extent.
FIRST_SCAN = 16  # The coarsest grid has at least this many steps along a side.


def search_plane(
    asker: Asker, prompts: Sequence[str], corners: Floats, resolution: int, alignment: str
) -> Slice:
    """Each finer grid takes its answers from the nearest measured point, and is measured only beside borders.

    That repeats until both sides of every border are measured, so a border is followed wherever it leads.
    """
    middle, side = (
        (corners.min(axis=0) + corners.max(axis=0)) / 2,
        np.ptp(corners, axis=0).max() * (1 + 2 * MARGIN),
    )
    xs, ys = np.linspace(middle - side / 2, middle + side / 2, resolution).T
    to_weights = np.linalg.inv(np.column_stack([corners, np.ones(3)]))
    labels = np.full((resolution, resolution), -1)  # [y, x]
    numbers: dict[Hashable, int] = {}
    spots: list[Spot] = []
    measured: dict[tuple[int, int], tuple[tuple[float, ...], Result]] = {}

    def measure(chosen: NDArray[np.bool_]) -> None:
        rows, columns = (each.tolist() for each in np.nonzero(chosen))
        weights = np.column_stack([xs[columns], ys[rows], np.ones(len(rows))]) @ to_weights
        points = [tuple(each) for each in weights.round(9).tolist()]
        for row, column, point, result in zip(rows, columns, points, asker.measure(points), strict=True):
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
            chosen[lattice] = _beside_border(nearest_known(labels, labels >= 0)[lattice]) & (
                labels[lattice] < 0
            )
            if not chosen.any():
                break
            measure(chosen)

    results = asker.measure([tuple(weights) for weights in np.eye(3).tolist()])
    anchors = {n: Spot(r.index, x, y) for n, r, (x, y) in zip("ABC", results, corners.tolist(), strict=True)}
    axes = [Axis("x", xs.tolist()), Axis("y", ys.tolist())]
    return Slice("plane", list(prompts), axes, spots, anchors, alignment, _leads(asker, measured))


def _leads(
    asker: Asker, measured: dict[tuple[int, int], tuple[tuple[float, ...], Result]]
) -> list[tuple[int, int, float]]:
    """A gap places a border only if the runner-up is the answer across it. Otherwise that answer is scored."""
    places = {cell: at for at, cell in enumerate(measured)}
    pairs, contests = [], []
    for (row, column), (point, result) in measured.items():
        for cell in (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1):
            other = measured[cell][1] if cell in measured else result
            rivals = result.best_tokens, other.best_tokens
            if (
                rivals[0]
                and rivals[1]
                and answer(other) != answer(result)
                and rivals[1] != result.runner_up_tokens
            ):
                pairs.append((places[row, column], places[cell]))
                contests.append((point, tuple(rivals[0]), tuple(rivals[1])))
    distinct = list(dict.fromkeys(contests))
    leads = dict(zip(distinct, asker.leads(distinct), strict=True))
    return [
        (*pair, leads[contest])
        for pair, contest in zip(pairs, contests, strict=True)
        if 0 < leads[contest] < np.inf
    ]


def search_template(asker: Asker, template: str, axes: list[Axis]) -> Slice:
    """Every prompt is measured: neighbouring values need not be alike to a model. The corners are the anchors."""
    cells = list(product(*(zip(axis.positions, axis.values or (), strict=True) for axis in axes)))
    values = [{axis.name: value for axis, (_, value) in zip(axes, cell, strict=True)} for cell in cells]
    results = asker.measure([fill(template, each) for each in values])
    spots = [
        Spot(r.index, *(position for position, _ in cell)) for r, cell in zip(results, cells, strict=True)
    ]
    anchors = {
        ", ".join(f"{name}={value}" for name, value in each.items()): spot
        for each, spot in zip(values, spots, strict=True)
        if all(
            at in (axis.positions[0], axis.positions[-1]) for at, axis in zip(spot[1:], axes, strict=False)
        )
    }
    steps = pairwise(zip(cells, results, strict=True)) if len(axes) == 1 else ()
    crossings = [
        {
            "t": (start + end) / 2,
            "gap": None,
            "before": wording(before),
            "after": wording(after),
            "proven": before.status == after.status == "exact",
            "between": [first, second],
        }
        for (((start, first),), before), (((end, second),), after) in steps
        if answer(before) != answer(after)
    ]
    return Slice("template", [template], axes, spots, anchors, crossings=crossings)


def nearest_known(values: NDArray[np.int64], known: NDArray[np.bool_]) -> NDArray[np.int64]:
    rows, columns = distance_transform_edt(~known, return_distances=False, return_indices=True)
    filled: NDArray[np.int64] = values[rows, columns]
    return filled


def _beside_border(labels: NDArray[np.int64]) -> NDArray[np.bool_]:
    padded = np.pad(labels, 1, mode="edge")
    around = np.stack([padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]])
    beside: NDArray[np.bool_] = np.asarray((around != labels).any(axis=0))
    return beside
