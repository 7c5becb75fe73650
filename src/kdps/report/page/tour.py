"""The page of `kdps demo`."""

from pathlib import Path

from kdps.analysis.boundary.outcome import Boundary
from kdps.analysis.surface.heights import Surface
from kdps.report import boundary_text
from kdps.report.findings import most_telling
from kdps.report.page.boundary import boundary_panel
from kdps.report.page.build import write_report
from kdps.report.page.panels import map_panel

TWICE = 0.48  # The potential at which an answer is twice as likely as its rival.


def write_tour(out: Path, odds: Surface, flips: Surface, boundary: Boundary) -> list[str]:
    """Write report.html, which opens with the most telling finding of each part. Returns those."""
    lines = (most_telling(each.run, each.results) for each in (odds, flips))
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
