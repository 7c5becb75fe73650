"""The decision potential surface of a run."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kdps.analysis.projection import Projection, project
from kdps.analysis.terrain import Floats, interpolate
from kdps.analysis.trust import Trust, trust_of
from kdps.errors import KdpsError
from kdps.store.run import Run


@dataclass(frozen=True)
class Surface:
    """Heights are gaps, whose squares are the potentials. A prompt without a gap has the height NaN."""

    run: Run
    projection: Projection
    points: Floats
    heights: Floats
    proven: NDArray[np.bool_]
    terrain: Floats
    trust: Trust | None


def surface_of(run: Run, projection: Projection) -> Surface:
    results = [result for result in run.results if result.status != "error"]
    heights = np.array([result.gap for result in results], dtype=float)
    known = np.isfinite(heights)
    if not known.any():
        raise KdpsError(f"No prompt in {run.path} has a gap, so there is no map. `kdps show` says why.")
    points, projection = project(run.embeddings([result.index for result in results]), projection)
    return Surface(
        run=run,
        projection=projection,
        points=points,
        heights=heights,
        proven=np.array([result.status == "exact" for result in results]),
        terrain=interpolate(points[known], heights[known], "cubic"),
        trust=trust_of(points[known], heights[known]),
    )


def ceiling(heights: Floats) -> float:
    """Where a colour scale should end: at the highest value that isn't an outlier."""
    sizes = np.abs(heights[np.isfinite(heights)])
    sizes = sizes[sizes > 0]
    if not len(sizes):
        return 1.0
    low, high = np.quantile(sizes, [0.25, 0.75], method="lower")
    return float(sizes[sizes <= max(high + 1.5 * (high - low), 2 * high)].max())
