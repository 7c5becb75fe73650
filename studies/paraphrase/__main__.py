"""The exact plane beside the paper's terrain, as predictors of which facts a paraphrase turns."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import kdps
from kdps.paper.maps.placement import project
from kdps.paper.maps.trust import held_out
from kdps.paper.options import Projection
from studies.common import auroc_interval, publish, run_study, table
from studies.facts import facts_with_choices


def main(
    files: Annotated[
        list[Path], typer.Argument(help="JSON Lines: prompt, answer, relation and paraphrases.")
    ],
    model: str = "HuggingFaceTB/SmolLM2-135M",
    projection: Projection = "umap",
    out: Path = Path("runs/paraphrase"),
    device: str = "auto",
) -> None:
    """A fact flips if a paraphrase puts it on the other side, between right and wrong. The same command resumes."""
    facts = facts_with_choices(files)
    owners = np.array([at for at, fact in enumerate(facts) for _ in fact["paraphrases"]])
    reworded = [fact | {"prompt": text} for fact in facts for text in fact["paraphrases"]]
    options: dict[str, Any] = {"choices": "choices", "target": "answer", "chat": False}
    with kdps.open(model, device=device) as opened:
        run = kdps.measure(facts, opened, out=out / "facts", **options)
        others = kdps.measure(reworded, opened, out=out / "paraphrases", **options)
    margins, turned = (np.array([record["margin"] for record in each]) for each in (run, others))
    flips = np.bincount(owners, (turned > 0) != (margins[owners] > 0), len(facts)) > 0

    corners, weights = held_out(project(run.embeddings(run.placed()), projection)[0])
    signed, unsigned = ((heights[corners] * weights).sum(axis=1) for heights in (margins, np.abs(margins)))
    asked = np.unique(owners)
    distances = {
        "The exact plane": np.abs(margins),
        "The terrain of gaps, held out": unsigned,
        "The terrain of margins, held out": np.abs(signed),
    }

    def cell(*signs: Any) -> str:
        found = auroc_interval(flips[asked], *(sign[asked] for sign in signs))
        return "{:.2f} ({:.2f} to {:.2f})".format(*found) if found else ""

    rows = [[name, cell(own), cell(np.abs(margins), own)] for name, own in distances.items()]
    lead = (
        f"{len(asked)} of {len(facts)} facts have paraphrases, and {flips.sum()} of those flip. The terrain of margins "
        f"puts {np.mean((signed > 0) == (margins > 0)):.0%} of held-out facts on their own side, "
        f"and {np.mean(margins > 0):.0%} are right."
    )
    publish(out, [lead, "", *table(["distance from the boundary", "AUROC", "the plane's lead"], rows)])


if __name__ == "__main__":
    run_study(main)
