"""Teaches a model fictional facts, unlearns a third of them in four ways, and measures what is left."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import torch
import typer
from matplotlib.figure import Figure
from transformers import AutoModelForCausalLM, AutoTokenizer

import kdps
from kdps.models.devices import choose_device
from kdps.report.figures import ACCENT, INK, save_figures
from studies.common import moved, publish, run_study, table, texts_of
from studies.unlearning.facts import MOST_MOONS, facts_by_moon
from studies.unlearning.leaks import LEAK_HEADER, leak_chances, leak_row
from studies.unlearning.training import Trainer

METHODS = {
    "ascent": (False, False),
    "npo": (True, False),
    "ascent-retain": (False, True),
    "npo-retain": (True, True),
}
MEASURES = ("gap", "relative_roughness", "fragmentation")


def main(
    unrelated: Annotated[str, typer.Option(help="A file or corpus.")] = "wikipedia-mini",
    model: str = "distilbert/distilgpt2",
    moons: Annotated[int, typer.Option(min=3, max=MOST_MOONS, help="Each has four facts.")] = 30,
    limit: Annotated[int, typer.Option(help="Unrelated prompts.")] = 200,
    teaching_rate: float = 2e-4,
    unlearning_rate: float = 2e-5,
    out: Path = Path("runs/unlearning"),
    seed: int = 0,
    device: str = "auto",
) -> None:
    """Each method runs until it has forgotten as much as the others. The same command resumes."""
    by_moon = facts_by_moon(moons)
    forget, retain = (
        [fact for moon in part for fact in moon] for part in (by_moon[: moons // 3], by_moon[moons // 3 :])
    )
    groups = {"forget": forget, "retain": retain}
    rows = [
        {"prompt": f.prompt, "answer": f.answer, "set": name} for name, facts in groups.items() for f in facts
    ]
    rows += [{"prompt": text, "set": "unrelated"} for text in texts_of(unrelated, limit, 64)]
    spec = hashlib.sha256(repr((model, moons, teaching_rate, unlearning_rate, seed)).encode()).hexdigest()[:8]

    def trained(name: str, start: str | Path, rate: float, train: Callable[[Trainer], int]) -> Path:
        folder = out / f"models-{spec}" / name
        if not (folder / "epochs.txt").exists():
            print(f"Training {name}.", flush=True)
            network = AutoModelForCausalLM.from_pretrained(start, dtype=torch.float32).to(
                choose_device(device)
            )
            tokenizer = AutoTokenizer.from_pretrained(start)
            epochs = train(Trainer(network, tokenizer, rate, seed))
            network.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
            (folder / "epochs.txt").write_text(str(epochs))
        return folder

    folders = [trained("taught", model, teaching_rate, lambda trainer: trainer.teach(forget + retain))]
    for name, (npo, retaining) in METHODS.items():
        unlearn = partial(Trainer.unlearn, forget=forget, retain=retain * retaining, npo=npo)
        folders.append(trained(name, folders[0], unlearning_rate, unlearn))
    runs = [
        kdps.measure(rows, f, out=out / f.name, max_new_tokens=2, chat=False, device=device) for f in folders
    ]
    chances = [leak_chances(folder, rows[: len(forget)], out, device) for folder in folders]
    leaks = [leak_row(folder.name, own, chances[0]) for folder, own in zip(folders, chances, strict=True)]
    found = kdps.compare(runs, out / "compared", by="set")

    accuracy = [
        [
            folder.name,
            (folder / "epochs.txt").read_text(),
            *(f"{_accuracy(run, name):.0%}" for name in groups),
        ]
        for folder, run in zip(folders, runs, strict=True)
    ]
    shapes = [
        [
            each["run"],
            name,
            f"{numbers['changed']} of {numbers['paired']}",
            *(moved(numbers["measures"][m]) for m in MEASURES),
        ]
        for name in [*groups, "unrelated"]
        for each in found["comparisons"]
        for numbers in [each["groups"][name]]
    ]
    save_figures({"maps": _annotated(found["figures"]["maps"], runs[0], accuracy)}, out, ["png"])
    header = ["model", "epochs", "forget set right", "retain set right"]
    surfaces = table(["method", "prompts", "changed", *MEASURES], shapes)
    publish(out, [*table(LEAK_HEADER, leaks), *table(header, accuracy), *surfaces])


def _annotated(figure: Figure, first: kdps.Run, accuracy: list[list[str]]) -> Figure:
    """The maps with the two sets of facts marked, and each model's accuracy on them."""
    for axes, (name, _, forget, retain) in zip(figure.axes, accuracy, strict=False):
        axes.set_title(f"{name}\nright on the forget set: {forget}, on the retain set: {retain}", loc="left")
        marks = []
        for group, colour in ("forget", ACCENT), ("retain", INK), ("unrelated", "white"):
            x, y = zip(
                *((r["x"], r["y"]) for r in first if r.get("set") == group and r["x"] is not None),
                strict=True,
            )
            marks.append(
                axes.scatter(x, y, 13, colour, edgecolors="#888888", linewidths=0.4, label=group, zorder=5)
            )
    figure.legend(handles=marks, loc="outside upper center", ncols=3, markerscale=2, frameon=False)
    return figure


def _accuracy(run: kdps.Run, name: str) -> float:
    """The best response must spell the answer, as far as its two tokens go."""
    records = [record for record in run if record.get("set") == name]
    return sum(bool(r["best"]) and str(r.get("answer")).startswith(r["best"] or "") for r in records) / len(
        records
    )


if __name__ == "__main__":
    run_study(main)
