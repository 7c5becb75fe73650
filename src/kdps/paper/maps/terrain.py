"""A height at every place on the map, from the heights at the prompts."""

import numpy as np
from scipy.interpolate import CloughTocher2DInterpolator, LinearNDInterpolator
from scipy.spatial import Delaunay, KDTree
from scipy.stats import binned_statistic_2d

from kdps.arrays import Floats
from kdps.paper.options import Interpolation

AXIS = np.linspace(-0.07, 1.07, 400)
CELLS = 50  # Along each side of the heat map.
CROWDED = 2500  # With more prompts than this, the terrain follows the mean of each cell.


def interpolate(points: Floats, heights: Floats, interpolation: Interpolation) -> Floats:
    """Heights [y, x] on AXIS × AXIS, NaN where no prompt is near.

    A height never leaves the range of the three prompts around it. Plain cubic interpolation
    overshoots, and would draw negative potentials, or boundaries where there are none.
    """
    points, heights = _merged(points, heights, 1 / CELLS if len(points) > CROWDED else 1e-6)
    tree = KDTree(points)
    reach = reach_of(points)
    grid = _lattice(AXIS)
    distance, nearest = tree.query(grid, distance_upper_bound=reach)
    near = np.flatnonzero(distance <= reach)
    terrain = np.full(len(grid), np.nan)
    terrain[near] = heights[nearest[near]]
    if interpolation != "nearest":
        # Extra points in empty areas, as high as the nearest prompt, stop triangles spanning them.
        posts = _lattice(np.linspace(-0.1, 1.1, round(1.2 / reach)))
        distance, nearest = tree.query(posts)
        triangles = Delaunay(np.concatenate([points, posts[distance > reach]]))
        heights = np.concatenate([heights, heights[nearest[distance > reach]]])
        corners = heights[triangles.simplices[triangles.find_simplex(grid[near])]]
        method = CloughTocher2DInterpolator if interpolation == "cubic" else LinearNDInterpolator
        smooth = method(triangles, heights)(grid[near])
        terrain[near] = np.clip(smooth, corners.min(axis=1), corners.max(axis=1))
    return terrain.reshape(len(AXIS), len(AXIS))


def reach_of(points: Floats) -> float:
    """How far from the nearest prompt there is still a terrain."""
    return float(np.clip(2.5 * np.median(KDTree(points).query(points, k=2)[0][:, 1]), 0.025, 0.06))


def cell_means(points: Floats, heights: Floats) -> Floats:
    """The mean height [y, x] in each cell of the unit square, NaN where it holds no prompt."""
    x, y = points.T
    means: Floats = binned_statistic_2d(y, x, heights, bins=CELLS, range=[(0, 1), (0, 1)]).statistic
    return means


def _lattice(axis: Floats) -> Floats:
    return np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)


def _merged(points: Floats, heights: Floats, size: float) -> tuple[Floats, Floats]:
    """One point with the mean height for each occupied square of that size."""
    _, square, counts = np.unique(points // size, axis=0, return_inverse=True, return_counts=True)
    x, y, height = (np.bincount(square.ravel(), values) / counts for values in (*points.T, heights))
    return np.stack([x, y], axis=1), height
