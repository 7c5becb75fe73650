"""The exact plane as a page's data, which plane.js draws."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kdps.arrays import Floats
from kdps.escaping import visible
from kdps.report.plane.geometry import Ground
from kdps.report.plane.placing import Plane

LETTERS = 44  # Of a region's name, across a small plane.
ARROWS = "Each arrow goes from a prompt's place in the first run to that in the later one."
CROSSING = "#1b2430"
STAYING = "#8793a1"


class Layer(NamedTuple):
    """One version's points. Each row may have a `key` of the legend for its colour, and else has its region's."""

    name: str
    plane: Plane
    is_wrong: Sequence[bool] = ()
    before: Plane | None = None  # Where arrows start.
    keys: Sequence[str] = ()


def arrow_keys(before: Plane, after: Plane) -> tuple[list[str], dict[str, str]]:
    """Each arrow's key, by whether it crosses the boundary, and the keys' colours."""
    colours = {"crosses the boundary": CROSSING, "stays in its region": STAYING}
    crosses, stays = colours
    return [stays if is_same else crosses for is_same in before.regions == after.regions], colours


def plane_data(
    layers: Sequence[Layer],
    colours: Mapping[str, str] | None = None,
    remark: str = "",
    level: float | None = None,
) -> dict[str, Any]:
    """The `colours` are those of the layers' keys. `level` is a gap whose isohypse is wanted."""
    plane = layers[0].plane
    ground = plane.ground
    names = plane.names(LETTERS)
    levels = [0.0, *ground.levels(), *([level] if level else [])]
    return {
        "frame": _rounded(np.concatenate([ground.low, ground.high])),
        "isToScale": ground.outcomes == 3,
        "regions": list(
            zip(
                names,
                plane.outcomes.colours,
                map(_rounded, ground.regions()),
                ground.name_places(),
                strict=False,
            )
        ),
        "lines": [
            (f"{each.level:.3g}", _rounded(each.ends)) for at in levels for each in ground.isohypses(at)
        ],
        "ticks": _ticks(ground),
        "axis": visible(plane.axis_titles()[0], 90),
        "caption": " ".join(filter(None, [remark, *plane.remarks()])),
        "colours": colours or {},
        "layers": [(visible(layer.name, 60), _rows(layer)) for layer in layers],
    }


def _rows(layer: Layer) -> list[list[object] | None]:
    """For each: its place, its key or region, its marks as letters, its whisker's ends and its arrow's start."""
    plane = layer.plane
    before = layer.before
    is_wrong = [] if plane.outcomes.shows_right else layer.is_wrong
    rows: list[list[object] | None] = []
    for at, (is_placed, is_unsure) in enumerate(zip(plane.is_placed, plane.is_unsure, strict=True)):
        marks = "w" * bool(is_wrong and is_wrong[at]) + "b" * bool(plane.is_bound[at])
        row = [_rounded(plane.points[at]), layer.keys[at] if layer.keys else plane.regions.item(at), marks]
        row.append(_rounded(plane.whiskers[at]) if is_unsure else 0)
        if before and np.isfinite(before.points[at, 0]):
            row.append(_rounded(before.points[at]))
        rows.append(row if is_placed else None)
    return rows


def _ticks(ground: Ground) -> list[float]:
    step = ground.levels()[0]
    return [round(step * at, 6) for at in range(int(ground.low[0] / step), int(ground.high[0] / step) + 1)]


def _rounded(values: Floats) -> Any:
    return values.round(3).tolist()
