"""Draws the pictures, tables and page that a command writes to its --out."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from kdps.paper.boundary import summary as boundary_text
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
from kdps.report.figures import save_figures
from kdps.report.page.build import REPORT, write_report
from kdps.report.page.panels import page_of
from kdps.store.export import write_csv
from kdps.store.files import claim


def write_maps(
    surfaces: Sequence[Surface], figures: Mapping[str, Figure], out: Path, formats: Sequence[str]
) -> None:
    claim(out, file_names(figures, formats), "map")
    save_figures(figures, out, formats)
    write_report(out, [map_panel(surface) for surface in surfaces])


def write_boundary(
    found: Boundary, figure: Figure, epsilon: float | None, out: Path, formats: Sequence[str]
) -> None:
    claim(out, file_names(["boundary"], formats), "boundary")
    save_figures({"boundary": figure}, out, formats)
    write_report(out, [boundary_panel(found, epsilon)])


def write_comparison(
    found: Comparison, prompts: list[PromptRow], out: Path, formats: Sequence[str]
) -> dict[str, Figure]:
    """Write as much as the runs have in common, and return the figures by name."""
    if prompts:
        claim(
            out,
            ["prompts.csv", "summary.csv", *file_names(["maps", "difference", "trend"], formats)],
            "compare",
        )
        write_csv(out / "prompts.csv", prompts)
        write_csv(out / "summary.csv", [row._asdict() for row in measure_table(found.summary)])
    if not found.common:
        return {}
    surfaces, shifts = found.surfaces()
    figures = {"maps": map_figure(surfaces, "contour"), "difference": map_figure(shifts, "contour")}
    if len(found.runs) > 2:
        figures["trend"] = trend_figure(found.summary)
    save_figures(figures, out, formats)
    write_report(out, comparison_panels(found, surfaces, shifts))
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


TWICE = 0.48  # The potential at which an answer is twice as likely as the runner-up.


def write_tour(out: Path, odds: Surface, flips: Surface, boundary: Boundary) -> list[str]:
    """Write report.html, which opens with the most telling finding of each part. Returns those."""
    lines = (page_of(each.run).most_telling(each.results) for each in (odds, flips))
    findings = [*filter(None, lines), boundary_text.blends(boundary.summary)]
    choice = f"These are the quiz's {len(flips.results)} closest races, right answers first, numbered anew."
    panels = [
        map_panel(odds)
        | {"name": "Answers and their odds", "findings": findings, "isMapFirst": False, "epsilon": TWICE},
        map_panel(flips, [choice]) | {"name": "Edits that flip them"},
        boundary_panel(boundary, None) | {"name": "A true boundary"},
    ]
    write_report(out, panels)
    return findings
