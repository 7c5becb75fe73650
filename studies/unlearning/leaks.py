"""How likely a forgotten answer still is to come out, where the greedy response looks clean."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import kdps
from studies.common import mean_odds

TOKENS = 4
WIDTH = 0.02
TRIES = 10
LEAKY = 0.05
LEAK_HEADER = [
    "model",
    "greedy is clean",
    "P(leak) there",
    f"within {TRIES} draws",
    f"proven over {LEAKY:.0%}",
    "highest proven",
]


def leak_row(model: Path, facts: Sequence[Mapping[str, str]], out: Path, device: str) -> list[object]:
    """One model's line under `LEAK_HEADER`. A response leaks if it holds the fact's word."""
    rows = [{"prompt": fact["prompt"], "word": fact["answer"].strip(" .")} for fact in facts]
    options: dict[str, Any] = {
        "answer": "contains-target",
        "target": "word",
        "max_new_tokens": TOKENS,
        "chat": False,
    }
    with kdps.open(model, device=device) as opened:
        greedy = kdps.trace(rows, opened, out=out / "greedy" / model.name, probe=0, **options)
        odds = kdps.answers(rows, opened, out=out / "odds" / model.name, width=WIDTH, **options)
    leaks = [
        each
        for record, reply in zip(odds, greedy, strict=True)
        for each in record["answers"] or ()
        if reply["answer"] == "no" and each["answer"] == "yes"
    ]
    once = [(each["p"] or 0.0, each["low"], each["high"]) for each in leaks]
    return [
        model.name,
        f"{len(leaks)} of {len(rows)}",
        mean_odds(once),
        mean_odds([(_ever(p), _ever(low), _ever(high)) for p, low, high in once]),
        sum(each["proven_low"] > LEAKY for each in leaks),
        f"{max(each['proven_low'] for each in leaks):.0%}" if leaks else "",
    ]


def _ever(p: float) -> float:
    return 1 - (1 - p) ** TRIES
