"""The tokens that `kdps diff` takes for the change in accuracy, against independent draws of each version."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, cast
from unittest.mock import patch

import torch
from torch.nn.modules.module import register_module_forward_pre_hook

import kdps
from benchmarks.machine import timed
from kdps.questions.diff import runs
from kdps.questions.diff.change.comparing import MeasuredChange, measured_change
from kdps.theory.means import normal_quantile

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
TICKETS = Path(__file__).with_name("tickets")
BRIEF = "Answer the question in a few words."
HEAD = (
    "| Change | Accuracy | Width | kdps, tokens | Independent, tokens | Saved | kdps, seconds | Independent, seconds |"
    "\n|---|---|---|---|---|---|---|---|"
)


class Comparison(NamedTuple):
    prompts: Path
    rival: object
    options: Mapping[str, Any]


class PlainDraw(NamedTuple):
    """One draw for each prompt: the mean variance of being right, and the mean length until that is settled."""

    accuracy: float
    variance: float
    length: float


def comparisons(questions: Path, ggufs: Path) -> dict[str, Comparison]:
    short = {"target": "answer", "system": BRIEF, "max_new_tokens": 24, "temperature": 0.7}
    sorting = {"target": "topic", "answer": "json:topic", "system": f"@{TICKETS / 'old.txt'}"}
    sorting |= {"prefill": '{"topic": "'}
    return {
        "Q8_0": Comparison(questions, ggufs / "Q8_0.gguf", short | {"mean_width": 0.005}),
        "Q8_0-fine": Comparison(questions, ggufs / "Q8_0.gguf", short | {"mean_width": 0.0025}),
        "sentence": Comparison(questions, {"system": f"{BRIEF} Be polite."}, short | {"mean_width": 0.005}),
        "Q4_0": Comparison(questions, ggufs / "Q4_0.gguf", short | {"mean_width": 0.025}),
        "tickets": Comparison(
            TICKETS / "tickets.csv",
            f"system=@{TICKETS / 'polite.txt'}",
            {**sorting, "max_new_tokens": 16, "temperature": 0.7, "mean_width": 0.005},
        ),
    }


def table_row(name: str, comparison: Comparison, count: int) -> str:
    """kdps's figures leave out the greedy runs, and include every reading of a prompt and loading of a model."""
    tokens: list[int] = []
    seconds: list[float] = []

    def count_tokens(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        if isinstance(module, torch.nn.Embedding):
            tokens.append(inputs[0].numel())

    def watched(*arguments: Any) -> MeasuredChange:
        with register_module_forward_pre_hook(count_tokens):
            taken, found = timed(lambda: measured_change(*arguments))
        seconds.append(taken)
        return found

    with tempfile.TemporaryDirectory() as out, patch.object(runs, "measured_change", watched):
        found = kdps.diff(
            comparison.prompts, MODEL, comparison.rival, limit=count, out=out, **comparison.options
        )
        plain = [_plain_draw(version) for version in (Path(out, "first"), *Path(out, "rivals").iterdir())]
    odds = cast(dict[str, float], found["comparisons"][0]["odds"])
    width = odds["change_high"] - odds["change_low"]
    # They get only the draws that they would need if the variances were known, and their prompts for nothing.
    draws = (2 * normal_quantile(0.95) / width) ** 2 * sum(each.variance for each in plain)
    theirs, ours = draws * sum(each.length for each in plain), sum(tokens)
    cells = [
        name,
        " → ".join(f"{each.accuracy:.1%}" for each in plain),
        f"{width:.4f}",
        f"{ours:,}",
        f"{theirs:,.0f}",
    ]
    cells += [f"{theirs / ours:.1f}×", f"{seconds[0]:,.0f}", f"{seconds[0] * theirs / ours:,.0f}"]
    return f"| {' | '.join(cells)} |"


def _plain_draw(version: Path) -> PlainDraw:
    """From all that the version has proven and drawn."""
    rights = []
    variances = []
    lengths = []
    for _, rows in kdps.load(version).reply_rows():
        draws = [row for row in rows if row["kind"] == "drawn"]
        open_mass = sum(row["weight"] for row in draws)
        share = fmean(bool(row["right"]) for row in draws) if draws else 0.0
        right = sum(row["weight"] for row in rows if row["right"])
        rights.append(right)
        variances.append(right * (1 - right) + open_mass**2 * share * (1 - share) / max(len(draws) - 1, 1))
        lengths.append(sum(row["weight"] * (row["tokens"] or 0) for row in rows))
    return PlainDraw(fmean(rights), fmean(variances), fmean(lengths))
