"""How well the gap, and cheaper signs, tell which answers change when weights are rounded."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from matplotlib.figure import Figure
from transformers import AutoModelForCausalLM, AutoTokenizer

import kdps
from kdps.models.devices import choose_device
from kdps.report.figures import ACCENT, INK, label, save_figures, style
from studies.common import auroc_interval, publish, run_study, table, texts_of
from studies.fragility.rivals import beam_signs
from studies.fragility.rounding import round_weights

MODELS = ["HuggingFaceTB/SmolLM2-135M", "distilbert/distilgpt2"]
BITS = (8, 4)
ANSWERS: dict[str, Callable[..., kdps.Run]] = {"best": kdps.measure, "greedy": kdps.trace}


def main(
    prompts: Annotated[str, typer.Argument(help="A file or corpus.")] = "wikipedia-mini",
    models: Annotated[list[str] | None, typer.Option("--model", help="Repeatable.")] = None,
    limit: int = 612,
    max_new_tokens: int = 4,
    out: Path = Path("runs/fragility"),
    device: str = "auto",
) -> None:
    """Round each model to 8 and 4 bits, and rank the prompts by each sign. The same command resumes."""
    texts = texts_of(prompts, limit, 64)
    cases: list[dict[str, Any]] = []
    for name in models or MODELS:
        folder = out / re.sub(r"\W+", "-", name).strip("-")
        cases += _cases(name, texts, max_new_tokens, folder, device)
    save_figures({"auroc": _figure(cases)}, out, ["png"])
    signs = list(cases[0]["auroc"])
    heads = [[c["model"], c["answer"], c["bits"], f"{c['changed']} of {c['decided']}"] for c in cases]
    lines = []
    for key, form in ("auroc", "{:.2f} ({:.2f} to {:.2f})"), ("lead", "{:+.3f} ({:+.3f} to {:+.3f})"):
        cells = (
            [form.format(*case[key][sign]) if case[key][sign] else "" for sign in signs] for case in cases
        )
        rows = (head + row for head, row in zip(heads, cells, strict=True))
        lines += [f"{key}:", "", *table(["model", "answer", "bits", "changed", *signs], rows)]
    publish(out, lines)


def _cases(name: str, texts: list[str], length: int, folder: Path, device: str) -> Iterator[dict[str, Any]]:
    tokenizer, runs = AutoTokenizer.from_pretrained(name), {}
    for bits in (32, *BITS):
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(choose_device(device))
        if bits in BITS:
            round_weights(model, bits)
        for answer, command in ANSWERS.items():
            options: dict[str, Any] = {"tokenizer": tokenizer, "max_new_tokens": length, "chat": False}
            if bits in BITS and answer == "best":
                options["decide"] = 0  # Of a rounded model, only the best response needs proving.
            runs[answer, bits] = command(texts, model, out=folder / f"{answer}-{bits}", **options)
        if bits not in BITS and not (folder / "beam.json").exists():
            found = beam_signs(model, [tokenizer.encode(text) for text in texts], length)
            (folder / "beam.json").write_text(json.dumps(found))

    rows = zip(
        runs["best", 32], runs["greedy", 32], json.loads((folder / "beam.json").read_text()), strict=True
    )
    signs = [
        {
            "gap": best["gap"],
            "smallest greedy margin": greedy["gap"],
            **beam,
            "sequence probability": best["best_logprob"],
        }
        for best, greedy, beam in rows
    ]
    for answer in ANSWERS:
        records = kdps.compare([runs[answer, bits] for bits in (32, *BITS)])["prompts"]
        for bits in BITS:
            verdicts = np.array([record[f"{answer}-{bits}: verdict"] for record in records])
            decided = np.isin(verdicts, ["changed", "unchanged"])
            values = {sign: np.array([row[sign] for row in signs], dtype=float)[decided] for sign in signs[0]}
            changed = verdicts[decided] == "changed"
            yield {
                "model": Path(name).name,
                "answer": answer,
                "bits": bits,
                "changed": int(changed.sum()),
                "decided": int(decided.sum()),
                "auroc": {sign: auroc_interval(changed, each) for sign, each in values.items()},
                "lead": {
                    s: s != "gap" and auroc_interval(changed, values["gap"], each)
                    for s, each in values.items()
                },
            }


def _figure(cases: Sequence[dict[str, Any]]) -> Figure:
    per_model = len(ANSWERS) * len(BITS)
    with style():
        figure = Figure(figsize=(12, 0.6 + 2.3 * len(cases) / per_model), layout="constrained")
        grid = figure.subplots(len(cases) // per_model, per_model, sharex=True, sharey=True, squeeze=False)
        for axes, case in zip(grid.flat, cases, strict=True):
            for row, (sign, found) in enumerate(case["auroc"].items()):
                if found:
                    colour = ACCENT if sign == "gap" else INK
                    axes.plot(found[1:], [-row, -row], "-", found[0], -row, "o", color=colour, ms=4, lw=1)
            axes.axvline(0.5, color="#bbbbbb", lw=0.8)
            axes.set_yticks(-np.arange(len(case["auroc"])), list(case["auroc"]))
            title = "{bits} bits: {changed} {answer} responses changed".format(**case)
            axes.set_title(f"{label(case['model'], 36)}\n{title}", loc="left", size=9)
        figure.supxlabel(
            "AUROC for telling the prompts whose response changes, with its 95% interval", size=9
        )
    return figure


if __name__ == "__main__":
    run_study(main)
