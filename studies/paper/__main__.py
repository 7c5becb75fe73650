"""Redraws the paper's eight figures, and prints the numbers behind its claims."""

import re
import shutil
import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import kdps
from kdps.api.results import ConvergenceResult
from studies.common import publish, run_study, table

CORPORA = ["wikipedia-mini", "tulu-3", "openo1", "hh-rlhf"]
MAPS: dict[str, tuple[Any, dict[str, Any]]] = {
    "4": ("contour", {}),
    "4-count-repeats": ("contour", {"count_repeats": True}),
    "5": ("surface", {}),
    "6": ("contour", {"interpolation": "linear"}),
    "7": ("contour", {"interpolation": "nearest"}),
    "8": ("heatmap", {}),
}


def main(
    corpora: Annotated[
        list[str] | None, typer.Argument(help="Files or corpora. By default the paper's four.")
    ] = None,
    model: str = "HuggingFaceTB/SmolLM2-135M",
    out: Path = Path("runs/paper"),
    max_new_tokens: Annotated[int, typer.Option(help="The paper has 32.")] = 5,
    limit: Annotated[int, typer.Option(help="Prompts on each map. The paper has 2,000.")] = 150,
    converge_limit: Annotated[int, typer.Option(help="Prompts of the first corpus in Figures 1 to 3.")] = 32,
    bounds_limit: Annotated[
        int, typer.Option(help="Prompts whose draws are all finished, for the bounds.")
    ] = 8,
    bounds_k: Annotated[int, typer.Option(help="The largest K for those. The paper has 20,000.")] = 500,
    format: Literal["png", "pdf", "svg"] = "png",
    device: str = "auto",
) -> None:
    """Redraw Figures 1 to 8 of the paper. The same command resumes."""
    corpora = corpora or CORPORA
    shared: dict[str, Any] = {
        "preset": "paper",
        "max_new_tokens": max_new_tokens,
        "chat": False,
        "device": device,
    }

    def keep(folder: str, name: str, number: str) -> None:
        shutil.copyfile(out / folder / f"{name}.{format}", out / f"figure-{number}.{format}")

    ladder = kdps.converge(
        corpora[0], model, out=out / "converge", limit=converge_limit, format=format, **shared
    )
    for number, name in ("1", "potential"), ("2", "error"), ("3", "concentration"):
        keep("converge", name, number)
    complete: dict[str, Any] = {"limit": bounds_limit, "k": bounds_k, "all_samples": True}
    bounds = kdps.converge(corpora[0], model, out=out / "bounds", format=format, **complete, **shared)
    keep("bounds", "error", "2-bounds")

    names = [re.sub(r"\W+", "-", Path(corpus).name.partition(".")[0]) for corpus in corpora]
    names = [name if names.count(name) == 1 else f"{name}-{at + 1}" for at, name in enumerate(names)]
    runs = [
        kdps.measure(corpus, model, out=out / "runs" / name, limit=limit, **shared)
        for corpus, name in zip(corpora, names, strict=True)
    ]
    for number, (kind, options) in MAPS.items():
        kdps.map(runs, out / "maps", kind=kind, format=format, **options)
        keep("maps", kind, number)

    publish(out, [*_convergence(ladder), *_bounds(bounds["estimates"]), *_corpora(names, runs)])
    if ladder["failed"] or any(record["error"] for run in runs for record in run):
        sys.exit("Some prompts failed. `kdps show` on their run says why.")


def _convergence(found: ConvergenceResult) -> Iterator[str]:
    shares = ["null_share", *(f"above_{level}" for level in (0.1, 1, 16, 64))]
    rows = (
        [row["k"], row["mean_error"] and f"{row['mean_error']:.3f}", *(f"{row[name]:.0%}" for name in shares)]
        for row in found["summary"]
    )
    yield from (found["verdict"], "", *table(["K", "mean_error", *shares], rows))


def _bounds(estimates: Sequence[dict[str, Any]]) -> Iterator[str]:
    known = [row for row in estimates if row["error"] is not None]
    promised = [row for row in known if row["theorem_4_6_confidence"] >= 0.9]
    for name, rows in ("estimates", known), ("estimates for which it claims a probability of 0.9", promised):
        broken = sum(row["error"] > row["theorem_4_6"] for row in rows)
        yield f"Theorem 4.6 is exceeded by {broken} of the {len(rows)} {name}.\n"


def _corpora(names: Sequence[str], runs: Sequence[kdps.Run]) -> Iterator[str]:
    rows = []
    for name, run in zip(names, runs, strict=True):
        gaps = [record["gap"] for record in run if record["gap"] is not None]
        repeated = sum((record["best_count"] or 0) > 1 for record in run)
        rows.append(
            [name, len(run), f"{statistics.median(gaps):.2f}", sum(gap < 0.01 for gap in gaps), repeated]
        )
    return table(["corpus", "prompts", "median gap", "gap under 0.01", "at 0 in the paper's code"], rows)


if __name__ == "__main__":
    run_study(main)
