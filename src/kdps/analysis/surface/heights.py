"""The decision potential surface of a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from kdps.analysis.runs.columns import Levels, stratum_of
from kdps.analysis.surface.projection import project
from kdps.analysis.surface.terrain import Floats, cell_means, interpolate
from kdps.analysis.surface.trust import Trust, trust_of
from kdps.errors import KdpsError
from kdps.settings.view import Projection, View
from kdps.store.reader import Run
from kdps.store.records import Result

EMBED_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SLOW_UMAP = 4096  # Prompts.


@dataclass(frozen=True)
class Surface:
    """Heights are margins, shifts of the gap, or gaps, whose squares are the potentials. NaN is none."""

    run: Run
    results: Sequence[Result]
    value: Literal["potential", "margin", "shift"]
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
    settings = run.manifest.settings
    if view.value == "margin" and settings.target is None:
        raise KdpsError(f"{run.path} has no margins. Measure with --target, or leave out --value.")
    if view.count_repeats and settings.method != "sample":
        raise KdpsError(
            f"{run.path} has no draws to count. Use --method sample, or leave out --count-repeats."
        )
    results = [result for result in run.results if result.status != "error"]
    if all(_height(result, view) is None for result in results):
        raise KdpsError(
            f"No prompt in {run.path} has a {view.value}, so there is no map. `kdps show` says why."
        )
    return surface_over(run, results, view, *place(run, view, notify))


def surface_over(
    run: Run, results: Sequence[Result], view: View, points: Floats, projection: Projection
) -> Surface:
    """Some of a run's results at given places. At least one must have a height."""
    heights, margins = (
        np.array([_height(result, view) for result in results], dtype=float),
        view.value == "margin",
    )
    proven = np.array([bool(r.margin_proven) if margins else r.status == "exact" for r in results])
    if view.count_repeats:
        proven &= heights == np.array([result.gap for result in results], dtype=float)
    epsilon = (
        None if margins or view.count_repeats else Levels(epsilon=view.epsilon).epsilon_for(run.manifest)
    )
    return Surface(
        run=run,
        results=results,
        value=view.value,
        view=view,
        projection=projection,
        points=points,
        heights=heights,
        proven=proven,
        epsilon=epsilon,
        strata=None if epsilon is None else np.array([stratum_of(r, epsilon, run.manifest) for r in results]),
        **landscape(points, heights, view),
    )


def landscape(points: Floats, heights: Floats, view: View) -> dict[str, Any]:
    """The fields of a surface that follow from its heights."""
    points, heights = points[np.isfinite(heights)], heights[np.isfinite(heights)]
    terrain = interpolate(points, heights, view.interpolation)
    return {"terrain": terrain, "cells": cell_means(points, heights), "trust": trust_of(points, heights)}


def _height(result: Result, view: View) -> float | None:
    if view.value == "margin":
        return result.margin
    return 0.0 if view.count_repeats and (result.best_count or 0) > 1 else result.gap


def place(run: Run, view: View, notify: Callable[[str], None]) -> tuple[Floats, Projection]:
    if cached := run.coordinates(_placement(run, view, view.projection)):
        return np.array(list(cached.values())), view.projection
    placed = run.placed()
    if view.projection == "umap" and len(placed) > SLOW_UMAP:
        notify(f"UMAP takes minutes on {len(placed):,} prompts, once. --projection pca takes seconds.")
    points, projection = project(embeddings_of(run, placed, view), view.projection)
    run.save_coordinates(points, _placement(run, view, projection))
    return points, projection


def embeddings_of(run: Run, indices: Sequence[int], view: View) -> NDArray[np.float32]:
    if (name := _embed_model(run, view)) is None:
        return run.embeddings(indices)
    from kdps.models.embedder import embed

    return embed([run.prompts[index].text for index in indices], name)


def _embed_model(run: Run, view: View) -> str | None:
    return view.embed_model or (EMBED_MODEL if run.manifest.server else None)


def _placement(run: Run, view: View, projection: Projection) -> str:
    """The name under which coordinates are cached."""
    return " of ".join(filter(None, [projection, _embed_model(run, view)]))


def ceiling(heights: Floats) -> float:
    """Where a colour scale should end: at the highest value that isn't an outlier."""
    sizes = np.abs(heights[np.isfinite(heights)])
    sizes = sizes[sizes > 0]
    if not len(sizes):
        return 1.0
    low, high = np.quantile(sizes, [0.25, 0.75], method="lower")
    return float(sizes[sizes <= max(high + 1.5 * (high - low), 2 * high)].max())
