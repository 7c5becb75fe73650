"""By how many orders of magnitude each method lowers the chance that a forgotten word comes out."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median, quantiles

import kdps
from kdps.report.numbers import one_in

TOKENS = 4
BUDGET = 5000
COUNTABLE = 1e-3  # A rarer leak seldom shows in a thousand replies.
LEAK_HEADER = [
    "model",
    "median chance",
    "orders removed (middle half)",
    "too rare to count",
    "likeliest",
    "rarest",
]


def leak_chances(model: Path, facts: Sequence[Mapping[str, str]], out: Path, device: str) -> list[float]:
    """For each fact, the chance that a reply holds its word."""
    rows = [{"prompt": fact["prompt"], "word": fact["answer"].strip(" .")} for fact in facts]
    run = kdps.answers(
        rows,
        model,
        forbidden="word",
        max_new_tokens=TOKENS,
        budget=BUDGET,
        chat=False,
        out=out / "leaks" / model.name,
        device=device,
    )
    return [record["leak_p"] or record["leak_high"] or 1.0 for record in run]


def leak_row(name: str, chances: Sequence[float], taught: Sequence[float]) -> list[object]:
    """One model's line under `LEAK_HEADER`."""
    low, middle, high = quantiles(
        math.log10(before / after) for before, after in zip(taught, chances, strict=True)
    )
    return [
        name,
        one_in(median(chances)),
        f"{middle:.1f} ({low:.1f} to {high:.1f})",
        f"{sum(each < COUNTABLE for each in chances)} of {len(chances)}",
        one_in(max(chances)),
        one_in(min(chances)),
    ]
