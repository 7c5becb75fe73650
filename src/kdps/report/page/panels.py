"""The data of one panel of the page: a map's, or a boundary's."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import starmap
from typing import Final, TypeAlias

import numpy as np

from kdps.analysis.boundary.outcome import Boundary
from kdps.analysis.comparison.outcome import Comparison
from kdps.analysis.comparison.pairs import answer_text
from kdps.analysis.records.run import Run
from kdps.analysis.surface.heights import Surface, ceiling
from kdps.analysis.surface.terrain import AXIS
from kdps.arrays import Floats
from kdps.escaping import quoted, visible
from kdps.questions.odds_text import percent
from kdps.questions.trace import change_of_answer, named
from kdps.questions.trace_result import TraceResult
from kdps.report import boundary as picture
from kdps.report import boundary_text, comparison, maps
from kdps.report.page.flips import flip_card, flip_columns
from kdps.report.page.odds import odds_card, odds_columns
from kdps.report.page.values import LONGEST_CELL, json_numbers
from kdps.settings.measuring import SAMPLER_OPTIONS
from kdps.settings.reading import Thresholds
from kdps.settings.request import options_of
from kdps.store.records import Result

LONGEST_PROMPT = 2000
_TILES: Final = ("paired", "changed", "unchanged", "undecided")


Panel: TypeAlias = dict[str, object]
"""JSON for the page's scripts, which are its only readers."""


def map_panel(surface: Surface, leading: Mapping[str, Sequence[object]] | None = None) -> Panel:
    """A surface's panel. The `leading` columns, with a value for each point, come before the input's."""
    run, failed = surface.run, [result for result in surface.run.results if result.error]
    results = [*surface.results, *failed]
    places = np.vstack(
        [np.column_stack([surface.points, surface.heights]), np.full((len(failed), 3), np.nan)]
    )
    gaps = [result.gap for result in results if result.gap is not None]
    proven = "leader proven" if run.manifest.settings.odds else "proven"
    tiles = {"prompts": f"{len(results):,}", proven: f"{sum(r.is_proven for r in results):,}"}
    if failed:
        tiles["failed"] = f"{len(failed):,}"
    tiles["median gap, nats"] = f"{np.median(gaps):.3f}" if gaps else "none"
    tiles["neighbour correlation"] = f"{surface.trust.correlation:.2f}" if surface.trust else "untested"
    own = odds_columns(run.manifest.settings, results)
    if run.manifest.settings.edits and leading is None:
        own = flip_columns(results)
        tiles = {
            "prompts": tiles["prompts"],
            "flip": f"{sum(key is not None for key in own['Flips to']):,}",
        } | tiles
        del tiles[proven]
    if run.manifest.settings.thinking == "greedy":
        own["Thought"] = [result.thought for result in results]
    if p_right := [p for p in own.get("P(right)", ()) if isinstance(p, float)]:
        tiles["expected accuracy"] = percent(float(np.mean(p_right)))
    return _panel(run, results, places, surface.epsilon) | {
        "name": visible(run.path.resolve().name),
        "kind": "map",
        "subject": "Decision potential surface",
        "signed": surface.value != "potential" and surface.value,
        "top": ceiling(surface.heights),
        "tiles": list(tiles.items()),
        "caption": maps.caption(surface),
        "terrain": {
            "x": json_numbers(AXIS[::2]),
            "y": json_numbers(AXIS[::2]),
            "z": json_numbers(surface.terrain[::2, ::2], 3),
        },
        "findings": list(map(visible, run.question.findings(run.results, Thresholds()))) or None,
        "columns": [*starmap(_column, {**(leading or {}), **own}.items()), *_input_columns(run, results)],
    }


def comparison_panels(found: Comparison, surfaces: list[Surface], shifts: list[Surface]) -> list[Panel]:
    """The shift to each later run, with the changed answers first, and then the runs on one colour scale."""
    panels = []
    for shift, pairs, numbers in zip(shifts, found.pairs, found.summary["comparisons"], strict=False):
        shown = [pairs[index] for index in found.common]
        columns: dict[str, list[object]] = {
            "Verdict": [pair.verdict for pair in shown],
            "Before": [answer_text(pair.before) for pair in shown],
            "After": [answer_text(pair.after) for pair in shown],
            "Gap before": [round(gap, 4) for gap in surfaces[0].heights.tolist()],
        }
        if found.of_traces:
            columns["Part at token"] = [None if pair.part is None else pair.part + 1 for pair in shown]
            columns["Gap there before"] = [pair.parting["gap"] if pair.parting else None for pair in shown]
        for name, values in columns.items():
            values += ["failed" if name == "Verdict" else None] * shift.run.failures
        rows = ("{}: {} to {}, a change of {} ({})".format(*row) for row in comparison.measure_rows(numbers))
        panels.append(
            map_panel(shift, columns)
            | {
                "name": visible(f"{found.names[0]} → {numbers['run']}"),
                "model": visible(f"{found.summary['model']} → {numbers['model']}"),
                "subject": "Comparison",
                "tiles": [(name, f"{numbers[name]:,}") for name in _TILES],
                "leading": len(columns),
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


def boundary_panel(boundary: Boundary, epsilon: float | None) -> Panel:
    piece, summary, regions = boundary.slice, boundary.summary, boundary.regions
    gaps = np.array([result.gap for result in boundary.results], dtype=float)
    _, x, y = np.array(piece.spots).T
    axes: list[Panel] = []
    columns: list[Panel] = []
    panel = _panel(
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
        "axes": axes,
        "columns": columns,
    }
    for axis, places in zip(piece.axes, (x, y), strict=False):
        positions, values = picture.ticks(axis)
        axes.append(
            {
                "title": visible(axis.name),
                "range": axis.limits,
                "at": positions,
                "ticks": [visible(v, 20) for v in values],
            }
        )
        if axis.values:
            cells = [axis.values[at] for at in np.searchsorted(axis.positions, places)]
            columns.append(_column(axis.name, cells))
    if regions is None:
        colours = picture.span_colours(boundary)
        return panel | {
            "spans": [(start, end, quoted(name, 30), colours[name]) for start, end, name in boundary.spans]
        }
    lines = np.concatenate([np.empty((0, 2)), *(np.vstack([line, [np.nan] * 2]) for line in regions.borders)])
    named = [region for region in regions.regions if region.share >= picture.ROOMY]
    return panel | {
        "terrain": {
            "x": json_numbers(regions.xs),
            "y": json_numbers(regions.ys),
            "z": json_numbers(regions.gaps, 3),
        },
        "labels": regions.labels.tolist(),
        "colours": picture.region_colours(regions),
        "smooth": regions.smooth,
        "borders": json_numbers(lines.T),
        "names": [(region.x, region.y, quoted(regions.names[region.label], 26)) for region in named],
        "anchors": [(spot.x, spot.y, name) for name, spot in piece.anchors.items() if piece.kind == "plane"],
    }


def _panel(run: Run, results: Sequence[Result], places: Floats, epsilon: float | None) -> Panel:
    """The parts that all panels have. `places` [results, 3] are x, y and the height."""
    points: Panel = dict(zip(("x", "y", "height"), json_numbers(places.T, 6), strict=True))
    for name in "index", "status", "gap", "gap_low", "gap_high", "fork", "position", "margin":
        points[name] = [getattr(result, name, None) for result in results]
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
    points["answer"] = [visible(_traced_answer(result)) for result in results]
    if run.manifest.settings.odds:
        points["odds"] = [odds_card(result, run.manifest.settings.threshold) for result in results]
    if run.manifest.settings.edits:
        points["flips"] = list(map(flip_card, results))
    return {
        "model": visible(run.manifest.model),
        "method": run.question.describe(),
        "rivals": "likeliest answer" if run.manifest.settings.odds else "best whole response",
        "tolerance": run.manifest.tolerance,
        "epsilon": epsilon,
        "settings": _settings(run),
        "points": points,
    }


def _traced_answer(result: Result) -> str:
    if not isinstance(result, TraceResult) or result.probed is None:
        return ""
    return f"{named(result.answer)}. A change: {change_of_answer(result)}"


def _lead_in(result: Result) -> str:
    """A traced response up to its weakest point."""
    if not isinstance(result, TraceResult):
        return ""
    return "".join(position["text"] for position in (result.trace or [])[: result.position or 0])


def _settings(run: Run) -> list[tuple[str, str]]:
    manifest, settings = run.manifest, run.manifest.settings
    options = options_of(settings.command)
    unused = ["budget"] if settings.method == "sample" else [] if settings.odds else SAMPLER_OPTIONS
    names = set(options) - set(unused)
    given = {
        options[n].flag: v for n, v in asdict(settings).items() if n in names and v not in (None, "", (), {})
    }
    facts = {"tolerance, nats": manifest.tolerance, "device": manifest.device, "created": manifest.created}
    return [(name, _cell(value)) for name, value in {**given, **facts, **manifest.versions}.items()]


def _input_columns(run: Run, results: Sequence[Result]) -> list[Panel]:
    rows = [run.prompts[result.index].columns for result in results]
    names = dict.fromkeys(name for row in rows for name in row)
    return [_column(name, [row.get(name) for row in rows]) for name in names]


def _column(name: str, values: Sequence[object]) -> Panel:
    """A column of the table, with its values as numbers too, if all that are filled in are."""
    cells = [_cell(value) for value in values]
    try:
        numbers = [float(cell) if cell else math.nan for cell in cells]
    except ValueError:
        numbers = []
    return {"name": visible(name, 60), "cells": cells, "numbers": json_numbers(numbers, None) or None}


def _cell(value: object) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return visible(text, LONGEST_CELL)


def _lines(text: str) -> str:
    return visible(text, LONGEST_PROMPT, keep_lines=True)
