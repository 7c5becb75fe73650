"""Runs on the exact plane, for `kdps map` and `kdps compare`."""

import math
from collections.abc import Sequence

from kdps.errors import KdpsError
from kdps.paper.options import View
from kdps.report.page.content import Panel
from kdps.report.page.panels import panel
from kdps.report.plane.page import Layer, plane_data
from kdps.report.plane.placing import Plane
from kdps.report.plane.runs import Shown, planes_for
from kdps.report.run import Run


def all_of(run: Run) -> Shown:
    return Shown.of(run.view, run.outlines)


def exact_planes(runs: Sequence[Shown], view: View, *, are_paired: bool = False) -> list[Plane] | None:
    """None if the paper's terrain is asked for, or suits the runs better."""
    if view.wants_terrain:
        return None
    insists = view.projection == "exact" or bool(view.outcomes)
    planes = planes_for(runs, view.outcomes, insists=insists, are_paired=are_paired)
    if planes is None and insists:
        raise KdpsError(
            "The exact plane needs runs of `kdps measure` or `answers` that have two answers. Give --projection pca."
        )
    return planes


def level_of(view: View) -> float | None:
    """The gap of the isohypse that is asked for."""
    return math.sqrt(view.epsilon) if view.epsilon and "epsilon" in view.model_fields_set else None


def plane_panel(shown: Shown, plane: Plane, view: View) -> Panel:
    """The run's own panel, with the plane at its full size."""
    own = panel(shown.view, shown.results, view.columns)
    return own | large_plane(Layer("", plane, shown.is_wrong), view)


def large_plane(layer: Layer, view: View, colours: dict[str, str] | None = None, remark: str = "") -> Panel:
    data = plane_data([layer], colours, remark, level_of(view))
    return {"plane": data | {"isLarge": True, "columns": list(view.columns)}}
