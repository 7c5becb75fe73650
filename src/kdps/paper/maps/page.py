"""A run's map in the page."""

from collections.abc import Sequence

import numpy as np

from kdps.escaping import visible
from kdps.paper.maps import picture
from kdps.paper.maps.heights import Surface, ceiling
from kdps.paper.maps.terrain import AXIS
from kdps.report.page.panels import coordinates, page_of
from kdps.report.page.values import Panel, json_numbers


def map_panel(surface: Surface, preface: Sequence[str] = ()) -> Panel:
    """A surface's panel, whose findings follow the `preface`. The prompts that failed follow those on the map."""
    run, page = surface.run, page_of(surface.run)
    results = [*surface.results, *(result for result in run.outlines if result.error)]
    prompts = run.prompts.take([result.index for result in results])
    return (
        page.heading(results, surface.epsilon)
        | {
            "name": visible(run.path.resolve().name),
            "subject": page.subject,
            "noun": "prompt",
            "frame": page.shared_lines,
            "tiles": list(page.tiles(results).items()),
            "findings": [visible(line.strip()) for line in (*preface, *page.findings(results))],
            "sort": page.sorted_by,
            "columns": [*page.all_columns(results), *page.input_columns(prompts, surface.view.columns)],
        }
        | landscape(surface)
        | {"points": page.points(results, prompts) | places_of(surface)}
    )


def landscape(surface: Surface) -> Panel:
    """The parts of a panel that draw its map."""
    return {
        "kind": "map",
        "signed": surface.value != "potential" and f"{surface.value}, nats",
        "top": ceiling(surface.heights),
        "caption": f"Each point is a prompt, and similar prompts lie close together. {picture.caption(surface)}",
        "isMapFirst": surface.trust is not None and surface.trust.is_meaningful,
        "terrain": {
            "x": json_numbers(AXIS[::2]),
            "y": json_numbers(AXIS[::2]),
            "z": json_numbers(surface.terrain[::2, ::2], 3),
        },
    }


def places_of(surface: Surface) -> Panel:
    nowhere = np.full((surface.run.failures, 3), np.nan)
    return coordinates(np.vstack([np.column_stack([surface.points, surface.heights]), nowhere]))
