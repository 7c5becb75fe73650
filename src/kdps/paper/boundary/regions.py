"""The regions of a two-dimensional slice, and the geometry of the borders between them."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from contourpy import contour_generator
from numpy.typing import NDArray
from scipy import ndimage
from scipy.interpolate import griddata

from kdps.arrays import Floats
from kdps.paper.boundary.cells import border_cells
from kdps.store.records import RaceResult
from kdps.store.slices import Slice


def answer(result: RaceResult) -> Hashable:
    """A value that is equal for results with the same answer."""
    return tuple(result.best_tokens or ()) if result.best_key is None else result.best_key


def wording(result: RaceResult) -> str:
    """The result's answer as text."""
    if result.best is None:
        return "(failed)" if result.error else "(no response found)"
    return result.best if result.best_key is None else result.best_key


CHORD = 4  # Curvature is measured along chords of this many cells, to even out the grid's steps.


class Region(NamedTuple):
    """A connected patch of one answer, with the place that lies deepest in it."""

    label: int
    share: float
    x: float
    y: float


class Regions:
    """The answer in each cell of a slice. Grids are [y, x], and `labels` index `names`."""

    def __init__(self, piece: Slice, results: Sequence[RaceResult]) -> None:
        self.xs, self.ys = (np.array(axis.positions) for axis in piece.axes)
        self.smooth = all(axis.continuous for axis in piece.axes)
        _, x, y = np.array(piece.spots).T
        cells = self._cells(x, y)
        source = np.full((len(self.ys), len(self.xs)), -1)
        source[cells] = np.arange(len(results))
        source = nearest_known(source, source >= 0)

        firsts: dict[Hashable, tuple[int, str]] = {}
        labels = [firsts.setdefault(answer(result), (len(firsts), wording(result)))[0] for result in results]
        self.names = [name for _, name in firsts.values()]
        self.labels = np.array(labels)[source]
        self.unproven = np.array([not result.is_proven for result in results])[source]
        gaps = np.array([result.gap for result in results], dtype=float)
        gaps = np.nan_to_num(gaps, nan=np.nan_to_num(gaps).max() or 1).clip(1e-9)
        between = griddata(np.transpose(cells), gaps, tuple(np.indices(source.shape)))
        self.gaps: Floats = np.where(np.isnan(between), gaps[source], between)
        self._leads = {
            (cells[0].item(at), cells[1].item(at), labels[other]): lead for at, other, lead in piece.leads
        }
        self.cells = border_cells(self.xs, self.ys, self.labels, self.gaps, self._leads)

        self.regions = sorted(self._regions(piece), key=lambda region: -region.share)
        self.neighbours = {
            (min(a, b), max(a, b))
            for grid in (self.labels, self.labels.T)
            for a, b in zip(grid[1:].ravel().tolist(), grid[:-1].ravel().tolist(), strict=True)
            if a != b
        }
        self.borders = list(self.cells.borders if self.smooth else self._cell_edges())
        # Lengths and distances are measured on each region's own outline, so a smooth border is there twice.
        self._outlines = self.borders
        if self.smooth:
            self._outlines = [
                line for label in range(len(self.names)) for line in self._zeros(self.lead(label))
            ]
        self.length = sum(float(_steps(line).sum()) for line in self._outlines) / (1 + self.smooth)

    def lead(self, label: int) -> Floats:
        """A field that is positive within the answer's regions, and 0 on their borders."""
        field = np.where(self.labels == label, self.gaps, -self.gaps)
        for (row, column, contender), lead in self._leads.items():
            if label in (contender, self.labels[row, column]):
                field[row, column] = -lead if label == contender else lead
        return field

    def distance(self, x: float, y: float) -> float | None:
        """The distance to the nearest border."""
        if not self._outlines:
            return None
        starts = np.concatenate([line[:-1] for line in self._outlines]) - (x, y)
        steps = np.concatenate([np.diff(line, axis=0) for line in self._outlines])
        along = np.clip(-(starts * steps).sum(axis=1) / (steps**2).sum(axis=1).clip(1e-30), 0, 1)
        return float(np.linalg.norm(starts + along[:, None] * steps, axis=1).min())

    def curvature(self) -> float | None:
        """The borders' absolute turning per length, except at corners where three regions meet."""
        if not self.smooth:
            return None
        chord = CHORD * float(np.diff(self.xs).mean())
        turning = 0.0
        length = 0.0
        for first, second in self.neighbours:
            elsewhere = ~np.isin(self.labels, (first, second))
            for line in self._zeros(np.ma.array(self.lead(first), mask=elsewhere)):
                run = np.append(0, _steps(line).cumsum())
                span = run[-1] - chord  # The ends are left off: a third region bends them.
                chords = round(span / chord)
                if chords >= 2:
                    places = np.linspace(0, span, chords + 1) + chord / 2
                    steps = np.diff(np.interp(places, run, line[:, 0] + 1j * line[:, 1]))
                    turning += np.abs(np.angle(steps[1:] * steps[:-1].conj())).sum()
                    length += places[-2] - places[0]
        return float(turning / length) if length else None

    def _cells(self, x: Floats, y: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        return np.searchsorted(self.ys, y), np.searchsorted(self.xs, x)

    def _regions(self, piece: Slice) -> Iterator[Region]:
        free = np.ones(self.labels.shape, dtype=bool)
        if piece.kind == "plane":  # A region's name keeps clear of the anchors' marks.
            free[self._cells(*np.array([*piece.anchors.values()]).T[1:])] = False
        for label in range(len(self.names)):
            patches, count = ndimage.label(self.labels == label, np.ones((3, 3)))
            depths = ndimage.distance_transform_edt(np.pad((patches > 0) & free, 1))[1:-1, 1:-1]
            deepest = ndimage.maximum_position(
                ndimage.gaussian_filter(depths, 1, mode="constant"), patches, range(1, count + 1)
            )
            for size, (row, column) in zip(np.bincount(patches.ravel())[1:], deepest, strict=True):
                yield Region(label, float(size / patches.size), float(self.xs[column]), float(self.ys[row]))

    def _zeros(self, field: Floats) -> list[Floats]:
        lines = contour_generator(self.xs, self.ys, field, line_type="Separate").lines(0)
        return [np.asarray(line) for line in lines]

    def _cell_edges(self) -> Iterator[Floats]:
        xs, ys = (np.concatenate([[0], (axis[1:] + axis[:-1]) / 2, [1]]) for axis in (self.xs, self.ys))
        for row, column in np.argwhere(self.labels[:, 1:] != self.labels[:, :-1]):
            yield np.array([(xs[column + 1], ys[row]), (xs[column + 1], ys[row + 1])])
        for row, column in np.argwhere(self.labels[1:] != self.labels[:-1]):
            yield np.array([(xs[column], ys[row + 1]), (xs[column + 1], ys[row + 1])])


def _steps(line: Floats) -> Floats:
    steps: Floats = np.linalg.norm(np.diff(line, axis=0), axis=1)
    return steps


def nearest_known(values: NDArray[np.int64], known: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The grid with each unknown cell set to the value of the nearest known one."""
    rows, columns = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    filled: NDArray[np.int64] = values[rows, columns]
    return filled
