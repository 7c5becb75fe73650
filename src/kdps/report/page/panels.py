"""The data of one panel of the page: a map's, or a boundary's."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from kdps.analysis.boundary.outcome import Boundary
from kdps.analysis.comparison.outcome import Comparison, parting
from kdps.analysis.comparison.pairs import answer_text
from kdps.analysis.surface.heights import Surface, ceiling
from kdps.analysis.surface.terrain import AXIS
from kdps.escaping import describe, quoted, visible
from kdps.report import boundary as picture
from kdps.report import boundary_text, comparison, maps
from kdps.settings.measuring import SAMPLER_OPTIONS
from kdps.settings.options import flag
from kdps.settings.request import option_names
from kdps.store.reader import Run
from kdps.store.records import Result

LONGEST_PROMPT = 2000
LONGEST_CELL = 200


def map_panel(surface: Surface) -> dict[str, Any]:
    run, failed = surface.run, [result for result in surface.run.results if result.error]
    results = [*surface.results, *failed]
    places = np.vstack(
        [np.column_stack([surface.points, surface.heights]), np.full((len(failed), 3), np.nan)]
    )
    gaps = [result.gap for result in results if result.gap is not None]
    tiles = {"prompts": f"{len(results):,}", "proven": f"{sum(r.status == 'exact' for r in results):,}"}
    if failed:
        tiles["failed"] = f"{len(failed):,}"
    tiles["median gap, nats"] = f"{np.median(gaps):.3f}" if gaps else "none"
    tiles["neighbour correlation"] = f"{surface.trust.correlation:.2f}" if surface.trust else "untested"
    return _panel(run, results, places, surface.epsilon) | {
        "name": visible(run.path.resolve().name),
        "kind": "map",
        "subject": "Decision potential surface",
        "signed": surface.value != "potential" and surface.value,
        "top": ceiling(surface.heights),
        "tiles": list(tiles.items()),
        "caption": maps.caption(surface),
        "terrain": {
            "x": _numbers(AXIS[::2]),
            "y": _numbers(AXIS[::2]),
            "z": _numbers(surface.terrain[::2, ::2], 3),
        },
        "columns": _input_columns(run, results),
    }


def comparison_panels(
    found: Comparison, surfaces: list[Surface], shifts: list[Surface]
) -> list[dict[str, Any]]:
    """The shift to each later run, with the changed answers first, and then the runs on one colour scale."""
    panels = []
    for shift, pairs, numbers in zip(shifts, found.pairs, found.summary["comparisons"], strict=False):
        panel, shown = map_panel(shift), [pairs[index] for index in found.common]
        columns: dict[str, list[Any]] = {
            "Verdict": [pair.verdict for pair in shown],
            "Before": [answer_text(pair.before) for pair in shown],
            "After": [answer_text(pair.after) for pair in shown],
            "Gap before": [round(gap, 4) for gap in surfaces[0].heights.tolist()],
        }
        if shift.run.manifest.settings.level == "token":
            columns["Part at token"] = [None if pair.part is None else pair.part + 1 for pair in shown]
            columns["Gap there before"] = [parting(pair)["part_gap"] for pair in shown]
        failed = len(panel["points"]["index"]) - len(shown)
        own = [
            _column(name, values + ["failed" if name == "Verdict" else None] * failed)
            for name, values in columns.items()
        ]
        rows = ("{}: {} to {}, a change of {} ({})".format(*row) for row in comparison.measure_rows(numbers))
        panels.append(
            panel
            | {
                "name": visible(f"{found.names[0]} → {numbers['run']}"),
                "model": visible(f"{found.summary['model']} → {numbers['model']}"),
                "subject": "Comparison",
                "tiles": [
                    (name, f"{numbers[name]:,}") for name in ("paired", "changed", "unchanged", "undecided")
                ],
                "columns": own + panel["columns"],
                "leading": len(own),
                "findings": [
                    *(f"Warning: {visible(w)}." for w in numbers["warnings"]),
                    comparison.count_line(numbers),
                    *rows,
                ],
            }
        )
    top = ceiling(np.concatenate([surface.heights for surface in surfaces]))
    return panels + [
        map_panel(s) | {"name": visible(n), "top": top} for s, n in zip(surfaces, found.names, strict=True)
    ]


def boundary_panel(boundary: Boundary, epsilon: float | None) -> dict[str, Any]:
    piece, summary, regions = boundary.slice, boundary.summary, boundary.regions
    gaps = np.array([result.gap for result in boundary.results], dtype=float)
    _, x, y = np.array(piece.spots).T
    panel: dict[str, Any] = _panel(
        boundary.run, boundary.results, np.column_stack([x, y if regions else gaps, gaps]), epsilon
    ) | {
        "name": "boundary",
        "subject": "Decision boundary",
        "kind": "regions" if regions else "spans",
        "top": float(np.nan_to_num(gaps).max()) or 1.0,
        "tiles": [*boundary_text.measures(summary).items(), ("evaluations", f"{summary['evaluations']:,}")],
        "caption": boundary_text.caption(summary),
        "findings": list(boundary_text.findings(summary)),
        "square": piece.kind == "plane",
        "axes": [],
        "columns": [],
    }
    for axis, places in zip(piece.axes, (x, y), strict=False):
        positions, values = picture.ticks(axis)
        panel["axes"].append(
            {
                "title": visible(axis.name),
                "range": axis.limits,
                "at": positions,
                "ticks": [visible(v, 20) for v in values],
            }
        )
        if axis.values:
            cells = [axis.values[at] for at in np.searchsorted(axis.positions, places)]
            panel["columns"].append(_column(axis.name, cells))
    if regions is None:
        colours = picture.span_colours(boundary)
        return panel | {
            "spans": [(start, end, quoted(name, 30), colours[name]) for start, end, name in boundary.spans]
        }
    lines = np.concatenate([np.empty((0, 2)), *(np.vstack([line, [np.nan] * 2]) for line in regions.borders)])
    named = [region for region in regions.regions if region.share >= picture.ROOMY]
    return panel | {
        "terrain": {"x": _numbers(regions.xs), "y": _numbers(regions.ys), "z": _numbers(regions.gaps, 3)},
        "labels": regions.labels.tolist(),
        "colours": picture.region_colours(regions),
        "smooth": regions.smooth,
        "borders": _numbers(lines.T),
        "names": [(region.x, region.y, quoted(regions.names[region.label], 26)) for region in named],
        "anchors": [(spot.x, spot.y, name) for name, spot in piece.anchors.items() if piece.kind == "plane"],
    }


def _panel(run: Run, results: Sequence[Result], places: Any, epsilon: float | None) -> dict[str, Any]:
    """`places` [results, 3] are x, y and the height."""
    points: dict[str, Any] = dict(zip(("x", "y", "height"), _numbers(places.T, 6), strict=True))
    for name in "index", "status", "gap", "gap_low", "gap_high", "fork", "position", "margin":
        points[name] = [getattr(result, name) for result in results]
    for name in (
        "best",
        "runner_up",
        "fork_prefix",
        "fork_best",
        "fork_runner_up",
        "best_key",
        "runner_up_key",
    ):
        points[name] = [
            text if (text := getattr(result, name)) is None else visible(text) for result in results
        ]
    points["note"] = [visible(result.error or result.note or "") for result in results]
    points["prompt"] = [_lines(run.prompts[result.index].text) for result in results]
    points["lead_in"] = [_lines(_lead_in(result)) for result in results]
    return {
        "model": visible(run.manifest.model),
        "method": describe(run.manifest),
        "tolerance": run.manifest.tolerance,
        "epsilon": epsilon,
        "settings": _settings(run),
        "points": points,
    }


def _lead_in(result: Result) -> str:
    """A traced response up to its weakest point."""
    return "".join(position["text"] for position in (result.trace or [])[: result.position or 0])


def _settings(run: Run) -> list[tuple[str, str]]:
    manifest, settings = run.manifest, run.manifest.settings
    names = set(option_names("trace" if settings.level == "token" else "measure"))
    names -= {"budget"} if settings.method == "sample" else set(SAMPLER_OPTIONS)
    given = {flag(n): v for n, v in asdict(settings).items() if n in names and v not in (None, "", (), {})}
    facts = {"tolerance, nats": manifest.tolerance, "device": manifest.device, "created": manifest.created}
    return [(name, _cell(value)) for name, value in {**given, **facts, **manifest.versions}.items()]


def _input_columns(run: Run, results: Sequence[Result]) -> list[dict[str, Any]]:
    rows = [run.prompts[result.index].columns for result in results]
    names = dict.fromkeys(name for row in rows for name in row)
    return [_column(name, [row.get(name) for row in rows]) for name in names]


def _column(name: str, values: Sequence[Any]) -> dict[str, Any]:
    """With its values as numbers too, if all that are filled in are."""
    cells = [_cell(value) for value in values]
    try:
        numbers = [float(cell) if cell else math.nan for cell in cells]
    except ValueError:
        numbers = []
    return {"name": visible(name, 60), "cells": cells, "numbers": _numbers(numbers, None) or None}


def _cell(value: Any) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return visible(text, LONGEST_CELL)


def _lines(text: str) -> str:
    return visible(text, LONGEST_PROMPT, keep_lines=True)


def _numbers(values: Any, decimals: int | None = 5) -> Any:
    """Nested lists, with None for what JSON can't hold."""
    array = np.asarray(values, dtype=float)
    rounded = array if decimals is None else array.round(decimals)
    return np.where(np.isfinite(array), rounded.astype(object), np.array(None)).tolist()
