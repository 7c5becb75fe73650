"""Draws the pictures, tables and page that a command writes to its --out."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args

from matplotlib.figure import Figure

from kdps.paper.boundary.outcome import Boundary
from kdps.paper.boundary.page import boundary_panel
from kdps.paper.boundary.picture import boundary_figure
from kdps.paper.compare.outcome import Comparison, PromptRow
from kdps.paper.compare.page import plane_panels, terrain_panels
from kdps.paper.compare.summary import measure_table
from kdps.paper.compare.trend import trend_figure
from kdps.paper.converge.outcome import Convergence, Tables
from kdps.paper.converge.summary import convergence_figures
from kdps.paper.maps.exact import all_of, exact_planes, level_of, plane_panel
from kdps.paper.maps.heights import surface_of
from kdps.paper.maps.layout import headings
from kdps.paper.maps.page import map_panel
from kdps.paper.maps.picture import map_figure
from kdps.paper.maps.placement import Placer
from kdps.paper.maps.plane_picture import plane_figure
from kdps.paper.options import Kinds, MapKind, MapOptions, Publishing
from kdps.paper.page.figure import write_with_figure
from kdps.report.figures import label, save_figures
from kdps.report.page.build import QUESTION_PAGE, REPORT
from kdps.report.plane.page import Layer, arrow_keys
from kdps.report.plane.placing import Plane
from kdps.report.plane.runs import Shown
from kdps.report.run import Run
from kdps.store.export import write_csv
from kdps.store.files import claim


def draw_maps(
    runs: Sequence[Run], placer: Placer, options: MapOptions, out: Path | None
) -> dict[str, Figure]:
    """The figures by their kind. With an `out`, they are by default all kinds, and are written with the page."""
    kinds = options.kinds or (get_args(MapKind) if out else ("contour",))
    shown = list(map(all_of, runs))
    planes = exact_planes(shown, options)
    if planes:
        for run, own, plane in zip(runs, shown, planes, strict=True):
            run.save_coordinates(plane.points[[not result.error for result in own.results]], "exact")
        layers = _layers(runs, shown, planes, options)
        figures: dict[str, Figure] = {
            kind: plane_figure(layers, kind, options, level_of(options)) for kind in kinds
        }
        panels = (plane_panel(own, plane, options) for own, plane in zip(shown, planes, strict=True))
    else:
        surfaces = [surface_of(run, placer) for run in runs]
        figures = {kind: map_figure(surfaces, kind, options) for kind in kinds}
        panels = (map_panel(surface) for surface in surfaces)
    if out:
        claim(out, file_names(figures, options.format), "map", also=QUESTION_PAGE)
        save_figures(figures, out, options.format)
        write_with_figure(out, list(panels))
    return figures


def draw_boundary(found: Boundary, epsilon: float | None, look: Kinds, out: Path | None) -> dict[str, Figure]:
    kinds = look.kinds or ("contour",)
    figures = {
        name: boundary_figure(found, epsilon, kind, look)
        for name, kind in zip(boundary_names(kinds), kinds, strict=True)
    }
    if out:
        claim(out, file_names(figures, look.format), "boundary")
        save_figures(figures, out, look.format)
        write_with_figure(out, [boundary_panel(found, epsilon)])
    return figures


def boundary_names(kinds: Sequence[str]) -> list[str]:
    return ["boundary" if kind == "contour" else kind for kind in kinds or ["contour"]]


def write_comparison(found: Comparison, prompts: list[PromptRow], out: Path) -> dict[str, Figure]:
    """Write as much as the runs have in common, and return the figures by name."""
    options = found.options
    formats = options.format
    indices, shown = found.measured_in_all()
    planes = exact_planes(shown, options, are_paired=True) if indices else None
    if prompts:
        pictures = file_names(["maps", "difference", "trend"], formats)
        claim(out, ["prompts.csv", "summary.csv", *pictures], "compare")
        write_csv(out / "prompts.csv", prompts)
        write_csv(out / "summary.csv", [row._asdict() for row in measure_table(found.summary)])
    if planes:
        figures = {
            "maps": plane_figure(
                _layers(found.runs, shown, planes, options), "contour", options, level_of(options)
            ),
            "difference": _arrows_figure(found, shown, planes),
        }
        panels = plane_panels(found, indices, shown, planes)
    elif found.common:
        surfaces, shifts = found.surfaces()
        figures = {
            "maps": map_figure(surfaces, "contour", options),
            "difference": map_figure(shifts, "contour", options),
        }
        panels = terrain_panels(found, surfaces, shifts)
    else:
        return {}
    if len(found.runs) > 2:
        figures["trend"] = trend_figure(found.summary, options)
    save_figures(figures, out, formats)
    write_with_figure(out, panels)
    return figures


def _layers(
    runs: Sequence[Run], shown: Sequence[Shown], planes: Sequence[Plane], look: Publishing
) -> list[Layer]:
    named = zip(headings(runs, look), shown, planes, strict=True)
    return [Layer(heading, plane, own.is_wrong) for heading, own, plane in named]


def _arrows_figure(found: Comparison, shown: Sequence[Shown], planes: Sequence[Plane]) -> Figure:
    options = found.options
    layers = []
    for name, own, plane in zip(found.names[1:], shown[1:], planes[1:], strict=True):
        keys, colours = arrow_keys(planes[0], plane)
        heading = f"{found.names[0]} → {name}" if options.title is None or len(planes) > 2 else options.title
        layers.append(Layer(label(heading), plane, own.is_wrong, planes[0], keys))
    return plane_figure(layers, "contour", options, level_of(options), colours)


def write_convergence(
    found: Convergence, tables: Tables, out: Path, formats: Sequence[str]
) -> dict[str, Figure]:
    """Write the tables and the figures, and return the figures by name."""
    write_csv(out / "summary.csv", tables["summary"])
    write_csv(out / "prompts.csv", tables["prompts"])
    write_csv(out / "estimates.csv", tables["estimates"])
    figures = convergence_figures(found)
    save_figures(figures, out, formats)
    return figures


def file_names(figures: Iterable[str], formats: Sequence[str]) -> list[str]:
    """The pictures of these figures, and the page."""
    return [*(f"{name}.{format}" for name in figures for format in formats), REPORT]
