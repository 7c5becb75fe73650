"""The files that `kdps diff` writes beside its runs."""

import json
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from kdps.questions.diff.cases import DiffRow
from kdps.questions.diff.figures import DiffSummary
from kdps.questions.diff.outcome import Difference
from kdps.questions.diff.report.findings import Findings
from kdps.questions.diff.report.page import diff_panel
from kdps.questions.diff.report.picture import quality_figure
from kdps.report.figures import save_figures
from kdps.report.markdown import as_markdown
from kdps.report.page.build import REPORT, write_report
from kdps.store.export import write_csv
from kdps.store.files import claim, remove_claimed, replacing

PICTURE = "quality"


class DiffFindings(DiffSummary):
    prompts: list[DiffRow]
    figures: dict[str, Figure]  # Empty without `out`, or with one rival.


def write_diff(
    found: Difference, prompts: list[DiffRow], out: Path, formats: Sequence[str]
) -> dict[str, Figure]:
    """Write the tables, the summaries and the page, and return the figures by name."""
    figures = {PICTURE: quality_figure(found.summary)} if len(found.cases) > 1 else {}
    masked = Findings(found.summary, found.forbidden_texts())
    texts = {
        "summary.json": json.dumps(found.summary, indent=2) + "\n",
        "summary.md": as_markdown([masked.for_a_pull_request(prompts)]),
    }
    pictures = [f"{PICTURE}.{format}" for format in formats]
    claim(out, ["prompts.csv", REPORT, *texts, *pictures], "diff")
    try:
        save_figures(figures, out, formats)
        write_csv(out / "prompts.csv", prompts)
        write_report(out, [diff_panel(found)])
        for name, text in texts.items():
            with replacing(out / name) as file:
                file.write(text.encode())
    except BaseException:
        remove_claimed(out, "diff")
        raise
    return figures
