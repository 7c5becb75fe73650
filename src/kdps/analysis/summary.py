"""What a run found, and which option would improve it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from kdps.store.columns import Levels, stratum_of
from kdps.store.records import Result
from kdps.store.run import Run
from kdps.theory.bounds import draws_needed

QUANTILES = {"min": 0.0, "10%": 0.1, "25%": 0.25, "median": 0.5, "75%": 0.75, "90%": 0.9, "max": 1.0}
MANY = 0.1  # The share of prompts from which a trouble is worth advice.
LOW_MASS = 0.1  # Choices that hold less probability than this are not what the model wanted to say.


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
    epsilon: float | None
    strata: Counter[str | None]
    correct: list[bool]  # Of each prompt that has a verdict, and so on.
    choice_mass: float | None  # The median.
    draws_needed: list[int | None]


def summarize(run: Run, levels: Levels) -> Summary:
    statuses = Counter(result.status for result in run.results)
    nearest = sorted((r for r in run.results if r.gap is not None), key=lambda r: r.gap or 0.0)
    gaps = np.array([result.gap for result in nearest], dtype=float)
    epsilon = levels.epsilon_for(run.manifest)
    masses = [result.choice_mass for result in run.results if result.choice_mass is not None]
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
        epsilon=epsilon,
        strata=Counter(stratum_of(r, epsilon, run.manifest) for r in run.results if epsilon is not None),
        correct=[result.correct for result in run.results if result.correct is not None],
        choice_mass=float(np.median(masses)) if masses else None,
        draws_needed=[
            draws_needed(result.best_chance, result.near_chance, levels.delta)
            for result in run.results
            if result.best_chance is not None and result.near_chance is not None
        ],
    )


def _advice(run: Run) -> list[str]:
    settings = run.manifest.settings
    results = [result for result in run.results if result.status != "error"]
    empty = sum(r.best_ending == "stop" and _is_empty(r) for r in results)
    cut = sum(r.best_ending == "length" for r in results if run.manifest.labels is None)
    bounded = [r for r in results if r.status == "bounded" or r.margin_proven is False]
    if settings.level == "token":
        uncut = "so their weakest points may lie later. Raise --max-new-tokens."
    else:
        uncut = (
            "so their gaps compare openings. Raise --max-new-tokens, or end them sooner with --stop or a prompt "
            "that asks for a short answer. For long answers, use `kdps trace`."
        )
    troubles = [
        (
            empty,
            f"best responses are empty. --min-new-tokens {settings.min_new_tokens + 1} or more rules those out.",
        ),
        (
            cut * (cut > len(results) / 2),
            f"best responses are cut off at {settings.max_new_tokens} tokens, {uncut}",
        ),
        (
            sum(r.choice_mass is not None and r.choice_mass < LOW_MASS for r in results),
            f"prompts give their choices under {LOW_MASS:.0%} of the probability: the model wanted to say something "
            "else. Ask for just the answer, match its case, start it with --prefill, or turn off thinking with "
            "--chat-option enable_thinking=false.",
        ),
    ]
    if settings.method == "exact":
        shorter = "--window" if settings.level == "token" else "--max-new-tokens"
        remedy = f"Run again with --budget {settings.budget * 5} to redo only those, or lower {shorter}."
        troubles.append((sum(r.budget is not None for r in bounded), f"searches ran out of budget. {remedy}"))
    else:
        troubles += [
            (
                sum(r.gap is None for r in bounded),
                "prompts drew no rival. Raise -k, --top-p or --temperature.",
            ),
            (
                len(bounded),
                "gaps are estimates that an undrawn response could change. --method exact can prove them.",
            ),
        ]
    return [f"{n:,} of {len(results):,} {text}" for n, text in troubles if n and n >= MANY * len(results)]


def _is_empty(result: Result) -> bool:
    text, tokens = (
        (result.response, result.response_tokens) if result.trace else (result.best, result.best_tokens)
    )
    return len(tokens or ()) == 1 or not (text or "").strip()
