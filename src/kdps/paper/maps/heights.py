"""A run's gaps as the paper's terrain, over a projection of its prompts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Floats
from kdps.errors import KdpsError
from kdps.paper.boundary.regions import answer
from kdps.paper.maps.borders import Borders, borders_of
from kdps.paper.maps.placement import Placer
from kdps.paper.maps.terrain import cell_means, interpolate
from kdps.paper.maps.trust import Trust, trust_of
from kdps.paper.options import Projection, View
from kdps.questions.measure.options import MeasureOptions
from kdps.questions.measure.responses import ResponsesResult
from kdps.report.run import Run
from kdps.runner.columns import stratum_of
from kdps.store.records import RaceResult


@dataclass(frozen=True)
class Surface:
    """A run's prompts on a map. Heights are margins, shifts, or gaps; NaN for none."""

    run: Run
    results: Sequence[RaceResult]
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
    borders: Borders | None  # Between the sides of a margin, or else between best responses.


def surface_of(run: Run, placer: Placer) -> Surface:
    settings = run.manifest.settings
    view = placer.view
    if view.value == "margin" and settings.target is None:
        raise KdpsError(f"{run.path} has no margins. Measure with --target, or leave out --value.")
    if view.count_repeats and not (isinstance(settings, MeasureOptions) and settings.method == "sample"):
        raise KdpsError(
            f"{run.path} has no draws to count. Use --method sample, or leave out --count-repeats."
        )
    results = [result for result in run.outlines if result.status != "error"]
    if all(_height(result, view) is None for result in results):
        raise KdpsError(
            f"No prompt in {run.path} has a {view.value}, so there is no map. `kdps show` says why."
        )
    return surface_over(run, results, view, *placer.place(run))


def surface_over(
    run: Run, results: Sequence[RaceResult], view: View, points: Floats, projection: Projection
) -> Surface:
    """The surface of some of a run's results at given places. At least one must have a height."""
    heights = np.array([_height(result, view) for result in results], dtype=float)
    margins = view.value == "margin"
    proven = np.array([bool(r.margin_proven) if margins else r.status == "exact" for r in results])
    if view.count_repeats:
        proven &= heights == np.array([result.gap for result in results], dtype=float)
    epsilon = None if margins or view.count_repeats else run.question.epsilon(view.epsilon)
    strata = None
    if epsilon is not None:
        strata = np.array([stratum_of(result, epsilon, run.manifest) for result in results])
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
        strata=strata,
        borders=borders_of(points, [result.correct if margins else answer(result) for result in results]),
        **landscape(points, heights, view),
    )


class Landscape(TypedDict):
    terrain: Floats
    cells: Floats
    trust: Trust | None


def landscape(points: Floats, heights: Floats, view: View) -> Landscape:
    """The fields of a surface that follow from its heights."""
    points = points[np.isfinite(heights)]
    heights = heights[np.isfinite(heights)]
    terrain = interpolate(points, heights, view.interpolation)
    return {"terrain": terrain, "cells": cell_means(points, heights), "trust": trust_of(points, heights)}


def _height(result: RaceResult, view: View) -> float | None:
    if view.value == "margin":
        return result.margin
    repeated = isinstance(result, ResponsesResult) and (result.best_count or 0) > 1
    return 0.0 if view.count_repeats and repeated else result.gap


def ceiling(heights: Floats) -> float:
    """Where a colour scale should end: at the highest value that isn't an outlier."""
    sizes = np.abs(heights[np.isfinite(heights)])
    sizes = sizes[sizes > 0]
    if not len(sizes):
        return 1.0
    low, high = np.quantile(sizes, [0.25, 0.75], method="lower")
    return float(sizes[sizes <= max(high + 1.5 * (high - low), 2 * high)].max())
