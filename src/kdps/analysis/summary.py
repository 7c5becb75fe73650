"""What a run found, and which option would improve it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from kdps.store.records import Result
from kdps.store.run import Run

QUANTILES = {"min": 0.0, "10%": 0.1, "25%": 0.25, "median": 0.5, "75%": 0.75, "90%": 0.9, "max": 1.0}
MANY = 0.1  # The share of prompts from which a trouble is worth advice.


@dataclass(frozen=True)
class Summary:
    exact: int
    bounded: int
    best_proven: int  # Of the bounded.
    failed: list[Result]
    missing: int
    ties: int
    spread: dict[str, float]
    nearest: list[Result]  # Every result with a gap, the smallest first.
    advice: list[str]


def summarize(run: Run) -> Summary:
    statuses = Counter(result.status for result in run.results)
    nearest = sorted((r for r in run.results if r.gap is not None), key=lambda r: r.gap or 0.0)
    gaps = np.array([result.gap for result in nearest], dtype=float)
    return Summary(
        exact=statuses["exact"],
        bounded=statuses["bounded"],
        best_proven=sum(r.status == "bounded" and bool(r.gap_low) for r in run.results),
        failed=[result for result in run.results if result.status == "error"],
        missing=run.manifest.prompt_count - len(run),
        ties=int((gaps < run.manifest.tolerance).sum()),
        spread={name: float(np.quantile(gaps, q)) for name, q in QUANTILES.items()} if nearest else {},
        nearest=nearest,
        advice=_advice(run),
    )


def _advice(run: Run) -> list[str]:
    settings = run.manifest.settings
    results = [result for result in run.results if result.status != "error"]
    empty = sum(r.best_ending == "stop" and _is_empty(r) for r in results)
    cut = sum(r.best_ending == "length" for r in results)
    bounded = sum(r.status == "bounded" for r in results)
    alone = sum(r.status == "bounded" and r.gap is None for r in results)
    troubles = [
        (
            empty,
            f"best responses are empty. --min-new-tokens {settings.min_new_tokens + 1} or more rules those out.",
        ),
        (
            cut * (cut > len(results) / 2),
            f"best responses are cut off at {settings.max_new_tokens} tokens, so their gaps compare openings. "
            "Raise --max-new-tokens, or end them sooner with --stop or a prompt that asks for a short answer.",
        ),
    ]
    if settings.method == "exact":
        remedy = (
            f"Run again with --budget {settings.budget * 5} to redo only those, or lower --max-new-tokens."
        )
        troubles.append((bounded, f"searches ran out of budget. {remedy}"))
    else:
        troubles.append((alone, "prompts drew no rival. Raise -k, --top-p or --temperature."))
        troubles.append(
            (
                bounded,
                "gaps are estimates that an undrawn response could change. --method exact can prove them.",
            )
        )
    return [f"{n:,} of {len(results):,} {text}" for n, text in troubles if n and n >= MANY * len(results)]


def _is_empty(result: Result) -> bool:
    return len(result.best_tokens or ()) == 1 or not (result.best or "").strip()
