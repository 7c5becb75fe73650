"""The best response over the values of a template's slots."""

from itertools import pairwise, product

from kdps.analysis.boundary.answers import answer, wording
from kdps.explore.boundary.probe import Probe
from kdps.explore.boundary.slots import fill
from kdps.store.slices import Axis, Crossing, Slice, Spot


def search_template(probe: Probe, template: str, axes: list[Axis]) -> Slice:
    """Measure every prompt, since neighbouring values need not be alike to a model. The corners are the anchors."""
    cells = list(product(*(zip(axis.positions, axis.values or (), strict=True) for axis in axes)))
    values = [{axis.name: value for axis, (_, value) in zip(axes, cell, strict=True)} for cell in cells]
    results = probe.measure([fill(template, each) for each in values])
    spots = [
        Spot(r.index, *(position for position, _ in cell)) for r, cell in zip(results, cells, strict=True)
    ]
    anchors = {
        ", ".join(f"{name}={value}" for name, value in each.items()): spot
        for each, spot in zip(values, spots, strict=True)
        if all(
            at in (axis.positions[0], axis.positions[-1]) for at, axis in zip(spot[1:], axes, strict=False)
        )
    }
    steps = pairwise(zip(cells, results, strict=True)) if len(axes) == 1 else ()
    crossings: list[Crossing] = [
        {
            "t": (start + end) / 2,
            "gap": None,
            "before": wording(before),
            "after": wording(after),
            "proven": before.is_proven and after.is_proven,
            "between": [first, second],
        }
        for (((start, first),), before), (((end, second),), after) in steps
        if answer(before) != answer(after)
    ]
    return Slice("template", [template], axes, spots, anchors, crossings=crossings)
