"""A run's map in the page."""

import numpy as np

from kdps.arrays import Floats
from kdps.paper.maps import picture
from kdps.paper.maps.heights import Surface, ceiling
from kdps.paper.maps.terrain import AXIS
from kdps.paper.page.figure import json_numbers, points_of, polyline
from kdps.report.page.content import Panel
from kdps.report.page.panels import panel
from kdps.store.records import RaceResult


def map_panel(surface: Surface) -> Panel:
    """The run's own panel, with its map."""
    return panel(surface.run.view, results_on(surface), surface.view.columns) | landscape(surface)


def results_on(surface: Surface) -> list[RaceResult]:
    """Those on the map, and then those that failed."""
    return [*surface.results, *(result for result in surface.run.outlines if result.error)]


def landscape(surface: Surface) -> Panel:
    """The parts of a panel that draw its map."""
    return points_of(surface.run, results_on(surface), _places(surface), surface.epsilon) | {
        "kind": "map",
        "signed": surface.value != "potential" and f"{surface.value}, nats",
        "top": ceiling(surface.heights),
        "caption": f"Each point is a prompt, and similar prompts lie close together. {picture.caption(surface)}",
        "isMapFirst": surface.trust is not None and surface.trust.is_meaningful,
        "borders": polyline(surface.borders.lines if surface.borders else ()),
        "terrain": {
            "x": json_numbers(AXIS[::2]),
            "y": json_numbers(AXIS[::2]),
            "z": json_numbers(surface.terrain[::2, ::2], 3),
        },
    }


def _places(surface: Surface) -> Floats:
    nowhere = np.full((surface.run.failures, 3), np.nan)
    return np.vstack([np.column_stack([surface.points, surface.heights]), nowhere])
