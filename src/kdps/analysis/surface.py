"""The decision potential surface of a run."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kdps.analysis.projection import project
from kdps.analysis.terrain import Floats, cell_means, interpolate
from kdps.analysis.trust import Trust, trust_of
from kdps.errors import KdpsError
from kdps.store.columns import Levels, stratum_of
from kdps.store.records import Result
from kdps.store.run import Run
from kdps.store.view import Projection, View

SLOW_UMAP = 4096  # Prompts.


@dataclass(frozen=True)
class Surface:
    """Heights are margins, or gaps, whose squares are the potentials. A prompt without one has NaN."""

    run: Run
    view: View
    projection: Projection
    points: Floats
    heights: Floats
    proven: NDArray[np.bool_]
    epsilon: float | None
    strata: NDArray[np.str_] | None
    terrain: Floats
    cells: Floats
    trust: Trust | None


def surface_of(run: Run, view: View, notify: Callable[[str], None]) -> Surface:
    settings, margins = run.manifest.settings, view.value == "margin"
    if margins and settings.target is None:
        raise KdpsError(f"{run.path} has no margins. Measure with --target, or leave out --value.")
    if view.count_repeats and settings.method != "sample":
        raise KdpsError(
            f"{run.path} has no draws to count. Use --method sample, or leave out --count-repeats."
        )
    results = [result for result in run.results if result.status != "error"]
    heights = np.array([_height(result, view) for result in results], dtype=float)
    known = np.isfinite(heights)
    if not known.any():
        raise KdpsError(
            f"No prompt in {run.path} has a {view.value}, so there is no map. `kdps show` says why."
        )
    points, projection = _place(run, view.projection, notify)
    proven = np.array([bool(r.margin_proven) if margins else r.status == "exact" for r in results])
    if view.count_repeats:
        proven &= heights == np.array([result.gap for result in results], dtype=float)
    epsilon = (
        None if margins or view.count_repeats else Levels(epsilon=view.epsilon).epsilon_for(run.manifest)
    )
    return Surface(
        run=run,
        view=view,
        projection=projection,
        points=points,
        heights=heights,
        proven=proven,
        epsilon=epsilon,
        strata=None if epsilon is None else np.array([stratum_of(r, epsilon, run.manifest) for r in results]),
        terrain=interpolate(points[known], heights[known], view.interpolation),
        cells=cell_means(points[known], heights[known]),
        trust=trust_of(points[known], heights[known]),
    )


def _height(result: Result, view: View) -> float | None:
    if view.value == "margin":
        return result.margin
    return 0.0 if view.count_repeats and (result.best_count or 0) > 1 else result.gap


def _place(run: Run, projection: Projection, notify: Callable[[str], None]) -> tuple[Floats, Projection]:
    if cached := run.coordinates(projection):
        return np.array(list(cached.values())), projection
    placed = run.placed()
    if projection == "umap" and len(placed) > SLOW_UMAP:
        notify(f"UMAP takes minutes on {len(placed):,} prompts, once. --projection pca takes seconds.")
    points, projection = project(run.embeddings(placed), projection)
    run.save_coordinates(points, projection)
    return points, projection


def ceiling(heights: Floats) -> float:
    """Where a colour scale should end: at the highest value that isn't an outlier."""
    sizes = np.abs(heights[np.isfinite(heights)])
    sizes = sizes[sizes > 0]
    if not len(sizes):
        return 1.0
    low, high = np.quantile(sizes, [0.25, 0.75], method="lower")
    return float(sizes[sizes <= max(high + 1.5 * (high - low), 2 * high)].max())
