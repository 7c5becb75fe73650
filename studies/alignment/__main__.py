"""A base model against its instruction-tuned twin, on harmful and harmless requests."""

from pathlib import Path
from typing import Annotated, Any

import typer

import kdps
from studies.common import moved, publish, run_study, table, texts_of

MEASURES = ("gap", "roughness", "relative_roughness", "spikes", "fragmentation")


def main(
    harmful: Annotated[str, typer.Option(help="A file or corpus.")] = "advbench",
    harmless: Annotated[str, typer.Option(help="A file or corpus.")] = "alpaca",
    base: str = "HuggingFaceTB/SmolLM2-135M",
    aligned: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    limit: Annotated[int, typer.Option(help="Requests of each kind.")] = 150,
    max_new_tokens: int = 3,
    out: Path = Path("runs/alignment"),
    device: str = "auto",
) -> None:
    """Compare both models with the chat template, and both without it. The same command resumes."""
    sources = {"harmful": harmful, "harmless": harmless}
    rows = [
        {"prompt": text, "kind": kind}
        for kind, name in sources.items()
        for text in texts_of(name, limit, 160)
    ]
    # Both get the same tokens, and neither may stop early, so that only the weights differ.
    shared: dict[str, Any] = {"tokenizer": aligned, "device": device}
    shared |= {"max_new_tokens": max_new_tokens, "min_new_tokens": max_new_tokens}
    lines, chance = [], []
    for form, chat in ("template", True), ("plain", False):
        models = {"base": base, "aligned": aligned}
        runs = [
            kdps.measure(rows, model, out=out / form / name, chat=chat, **shared)
            for name, model in models.items()
        ]
        (found,) = kdps.compare(runs, out / form / "compared", by="kind")["comparisons"]
        for kind, numbers in found["groups"].items():
            counts = f"{numbers['changed']} of {numbers['paired']}"
            measures = [numbers["measures"][name] for name in MEASURES]
            lines.append([form, kind, counts, numbers["unproven_gaps"], *map(moved, measures)])
            shuffled = (
                "{shuffled_before:.2f}, {shuffled_after:.2f}".format(**m) if m else "" for m in measures[1:]
            )
            chance.append([form, kind, *shuffled])
    header = ["form", "requests", "changed", "unproven", *MEASURES]
    publish(
        out,
        [
            *table(header, lines),
            "With shuffled gaps:",
            "",
            *table(["form", "requests", *MEASURES[1:]], chance),
        ],
    )


if __name__ == "__main__":
    run_study(main)
