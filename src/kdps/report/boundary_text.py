"""A boundary in words: for the terminal, and for the captions of its picture and page."""

from collections.abc import Iterator

from kdps.analysis.boundary.outcome import BoundarySummary
from kdps.escaping import quoted, visible
from kdps.store.slices import Crossing, WordEdit

LISTED = 12


def caption(summary: BoundarySummary) -> str:
    size = " × ".join(map(str, summary["resolution"]))
    text = {
        "line": f"Input embeddings from A to B, scanned at {size} points. A region narrower than a step can be missed.",
        "plane": (
            f"The plane through the prompts' input embeddings, where A to B is 1. A {size} grid from "
            f"{summary['evaluations']:,} evaluations ({summary['evaluations'] / summary['grid']:.0%}), refined beside "
            "borders. An island that the first scan steps over can be missed."
        ),
        "template": f"{size} real prompts, each one measured. Lengths count each slot's range as 1.",
    }[summary["kind"]]
    if summary["alignment"] == "padded":
        text += " A shorter prompt was padded, and may answer otherwise alone."
    if summary["unproven"]:
        remedy = "lower --width" if summary["odds"] else "raise --budget"
        text += f" {summary['unproven']:,} points are unproven: {remedy}."
    if summary["failed"]:
        text += f" {summary['failed']:,} points failed: `kdps show` on the folder `points` says why."
    return text


def measures(summary: BoundarySummary) -> dict[str, str]:
    found = {"regions": f"{summary['regions']:,}", "answers": f"{len(summary['answers']):,}"}
    geometry = {"boundary length": summary["length"], "mean curvature": summary["curvature"]}
    return found | {title: f"{value:.2f}" for title, value in geometry.items() if value is not None}


def findings(summary: BoundarySummary) -> Iterator[str]:
    """A line for each anchor, crossing and word edit."""
    for anchor in summary["anchors"]:
        away = "no border found" if anchor["distance"] is None else f"{anchor['distance']:.3f} from a border"
        yield f"{visible(anchor['name'], 60)}: {quoted(anchor['prompt'], 120)} gives {quoted(anchor['best'])}, {away}"
    for crossing in summary["crossings"][:LISTED]:
        if "between" in crossing:
            place = "Between {} and {}".format(*map(quoted, crossing["between"]))
        else:
            place = f"At t = {crossing['t']:.5f}" + (
                "" if crossing["gap"] is None else f", gap {crossing['gap']:.1e}"
            )
        yield f"{place}: {quoted(crossing['before'])} becomes {quoted(crossing['after'])}{_doubt(crossing)}"
    for edit in summary["edits"][:LISTED]:
        before = f"{quoted(edit['before_prompt'], 300)} gives {quoted(edit['before'])}"
        after = f"{quoted(edit['after_prompt'], 300)} gives {quoted(edit['after'])}"
        yield f"One word apart: {before}, but {after}{_doubt(edit)}"
    if max(len(summary["crossings"]), len(summary["edits"])) > LISTED:
        yield f"Only the first {LISTED} crossings and edits are listed. --json gives all."


def summary_lines(summary: BoundarySummary) -> Iterator[str]:
    yield "; ".join(f"{name}: {value}" for name, value in measures(summary).items()).capitalize() + "."
    answers = summary["answers"]
    yield from (f"{each['share']:8.1%}  {quoted(each['answer'])}" for each in answers[:LISTED])
    if len(answers) > LISTED:
        yield f"{sum(each['share'] for each in answers[LISTED:]):8.1%}  the other {len(answers) - LISTED:,}"
    yield from ("", *findings(summary), "", caption(summary))
    if summary["regions"] == 1:
        yield "Hint: one answer holds everywhere. Vary the prompts more, or raise --max-new-tokens if they part later."


def _doubt(change: Crossing | WordEdit) -> str:
    return "" if change["proven"] else " (unproven)"
