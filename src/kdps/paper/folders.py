"""Draws the pictures, tables and page that a command writes to its --out."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from kdps.paper.boundary.outcome import Boundary
from kdps.paper.boundary.page import boundary_panel
from kdps.paper.compare.outcome import Comparison, PromptRow
from kdps.paper.compare.page import comparison_panels
from kdps.paper.compare.summary import measure_table
from kdps.paper.compare.trend import trend_figure
from kdps.paper.converge.outcome import Convergence, Tables
from kdps.paper.converge.summary import convergence_figures
from kdps.paper.maps.heights import Surface
from kdps.paper.maps.page import map_panel
from kdps.paper.maps.picture import map_figure
from kdps.paper.page.figure import write_with_figure
from kdps.report.figures import save_figures
from kdps.report.page.build import QUESTION_PAGE, REPORT
from kdps.store.export import write_csv
from kdps.store.files import claim


def write_maps(
    surfaces: Sequence[Surface], figures: Mapping[str, Figure], out: Path, formats: Sequence[str]
) -> None:
    claim(out, file_names(figures, formats), "map", also=QUESTION_PAGE)
    save_figures(figures, out, formats)
    write_with_figure(out, [map_panel(surface) for surface in surfaces])


def write_boundary(
    found: Boundary, figure: Figure, epsilon: float | None, out: Path, formats: Sequence[str]
) -> None:
    claim(out, file_names(["boundary"], formats), "boundary")
    save_figures({"boundary": figure}, out, formats)
    write_with_figure(out, [boundary_panel(found, epsilon)])


def write_comparison(
    found: Comparison, prompts: list[PromptRow], out: Path, formats: Sequence[str]
) -> dict[str, Figure]:
    """Write as much as the runs have in common, and return the figures by name."""
    if prompts:
        pictures = file_names(["maps", "difference", "trend"], formats)
        claim(out, ["prompts.csv", "summary.csv", *pictures], "compare")
        write_csv(out / "prompts.csv", prompts)
        write_csv(out / "summary.csv", [row._asdict() for row in measure_table(found.summary)])
    if not found.common:
        return {}
    surfaces, shifts = found.surfaces()
    figures = {"maps": map_figure(surfaces, "contour"), "difference": map_figure(shifts, "contour")}
    if len(found.runs) > 2:
        figures["trend"] = trend_figure(found.summary)
    save_figures(figures, out, formats)
    write_with_figure(out, comparison_panels(found, surfaces, shifts))
    return figures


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
