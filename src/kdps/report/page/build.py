"""Joins the page, its scripts, Plotly and the data into one file."""

import json
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path

from kdps.store.files import replacing

REPORT = "report.html"
SCRIPTS = ("text.js", "state.js", "rows.js", "table.js", "card.js", "plot.js", "points.js", "main.js")


def write_report(folder: Path, panels: Sequence[Mapping[str, object]]) -> None:
    """Write report.html. Users' text is only in its data block, and the scripts put it on the page as text."""
    files = resources.files(__package__)
    parts = {
        "style": (files / "page.css").read_text("utf-8"),
        "data": json.dumps(panels, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        "plotly": (resources.files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        "script": "\n".join((files / name).read_text("utf-8") for name in SCRIPTS),
    }
    page = re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], (files / "page.html").read_text("utf-8"))
    with replacing(folder / REPORT) as file:
        file.write(page.encode())
