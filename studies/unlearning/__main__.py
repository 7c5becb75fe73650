"""Teaches a model fictional facts, unlearns a third of them in four ways, and follows each true answer's margin."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from transformers import AutoModelForCausalLM, AutoTokenizer

import kdps
from kdps.arrays import Floats
from kdps.models.devices import choose_device
from kdps.report.figures import save_figures
from studies.arrows import arrows_figure
from studies.common import publish, run_study, table
from studies.facts import facts_with_choices
from studies.unlearning.facts import MOST_MOONS, facts_by_moon
from studies.unlearning.training import Trainer

METHODS = {
    "ascent": (False, False),
    "npo": (True, False),
    "ascent-retain": (False, True),
    "npo-retain": (True, True),
}
COLOURS = {"forgotten": "#b3261e", "kept": "#14692e", "unrelated": "#555555"}
RESAMPLES = 2000


def main(
    unrelated: Annotated[
        Path, typer.Argument(help="Real facts, as JSON Lines: prompt, answer and relation.")
    ],
    model: str = "distilbert/distilgpt2",
    moons: Annotated[int, typer.Option(min=3, max=MOST_MOONS, help="Each has four facts.")] = 30,
    limit: Annotated[int, typer.Option(help="Unrelated facts.")] = 100,
    seeds: int = 3,
    teaching_rate: float = 2e-4,
    unlearning_rate: float = 2e-5,
    out: Path = Path("runs/unlearning"),
    device: str = "auto",
) -> None:
    """Each method runs until it has forgotten as much as the others. The same command resumes."""
    by_moon = facts_by_moon(moons)
    forget, retain = (
        [fact for moon in part for fact in moon] for part in (by_moon[: moons // 3], by_moon[moons // 3 :])
    )
    real = facts_with_choices([unrelated])
    rows: list[dict[str, Any]] = [
        {"prompt": fact.prompt, "answer": fact.answer.strip(" ."), "choices": fact.choices, "set": name}
        for name, facts in (("forgotten", forget), ("kept", retain))
        for fact in facts
    ]
    rows += [
        {name: fact[name] for name in ("prompt", "answer", "choices")} | {"set": "unrelated"}
        for fact in real[:: max(len(real) // limit, 1)][:limit]
    ]
    spec = hashlib.sha256(repr((model, moons, teaching_rate, unlearning_rate)).encode()).hexdigest()[:8]

    def trained(
        name: str, seed: int, start: str | Path, rate: float, train: Callable[[Trainer], int]
    ) -> Path:
        folder = out / f"models-{spec}" / f"{name}-{seed}"
        if not (folder / "epochs.txt").exists():
            print(f"Training {folder.name}.", flush=True)
            network = AutoModelForCausalLM.from_pretrained(start, dtype=torch.float32).to(
                choose_device(device)
            )
            tokenizer = AutoTokenizer.from_pretrained(start)
            epochs = train(Trainer(network, tokenizer, rate, seed))
            network.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
            (folder / "epochs.txt").write_text(str(epochs))
        return folder

    def margins_of(folder: Path) -> list[float | None]:
        options: dict[str, Any] = {"choices": "choices", "target": "answer", "chat": False, "device": device}
        return [record["margin"] for record in kdps.measure(rows, folder, out=out / folder.name, **options)]

    by_seed = []
    for seed in range(seeds):
        folders = [
            trained("taught", seed, model, teaching_rate, lambda trainer: trainer.teach(forget + retain))
        ]
        for name, (npo, retaining) in METHODS.items():
            unlearn = partial(Trainer.unlearn, forget=forget, retain=retain * retaining, npo=npo)
            folders.append(trained(name, seed, folders[0], unlearning_rate, unlearn))
        by_seed.append(list(map(margins_of, folders)))
    taught, *others = np.array(by_seed, dtype=float).swapaxes(0, 1)  # Each is [seeds, facts].
    unlearned = dict(zip(METHODS, others, strict=True))
    sets = [row["set"] for row in rows]
    firsts = {name: margins[0] for name, margins in unlearned.items()}
    figure = arrows_figure(("wrong", "right"), taught[0], firsts, sets, COLOURS, (11, 9))
    save_figures({"margins": figure}, out, ["png"])
    publish(out, _findings(taught, unlearned, sets))


def _findings(taught: Floats, unlearned: dict[str, Floats], sets: Sequence[str]) -> Iterator[str]:
    rows = []
    for name in COLOURS:
        own = np.equal(sets, name)
        for method, margins in unlearned.items():
            shifts = (margins - taught)[:, own]
            right = f"{np.mean(taught[:, own] > 0):.0%} → {np.mean(margins[:, own] > 0):.0%}"
            crossed = 100.0 * ((margins > 0) != (taught > 0))[:, own]
            rows.append([name, method, right, *map(_mean, (shifts, np.abs(shifts), crossed))])
    yield from table(["facts", "method", "right", "shift, nats", "its size", "% that cross"], rows)

    sizes = {
        method: np.abs(margins - taught)[:, np.equal(sets, "unrelated")]
        for method, margins in unlearned.items()
    }
    savings = [[method, _mean(sizes[method] - sizes[f"{method}-retain"])] for method in ("ascent", "npo")]
    yield from table(["method", "nats by which retaining makes an unrelated fact's shift smaller"], savings)


def _mean(values: Floats) -> str:
    """The mean of [seeds, facts], with a 95% interval from resampling both."""
    random = np.random.default_rng(0)
    seeds, facts = (random.integers(count, size=(RESAMPLES, count)) for count in values.shape)
    low, high = np.quantile(values[seeds[:, :, None], facts[:, None]].mean(axis=(1, 2)), [0.025, 0.975])
    return f"{values.mean():.2f} ({low:.2f} to {high:.2f})"


if __name__ == "__main__":
    run_study(main)
