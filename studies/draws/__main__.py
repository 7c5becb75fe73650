"""The paper's convergence study at its own length, against the best responses that any method finds."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

import kdps
from kdps.paper.converge.outcome import REFERENCE
from kdps.runner.record import Record
from studies.common import publish, run_study, table, texts_of

SAME = 1e-3  # Nats within which two scores are those of one response.
MAX_CHARS = 64


class Shortfall(NamedTuple):
    """How far the first K draws of one prompt are from its best responses known."""

    best: float  # Nats.
    runner_up: float
    potential: float  # Nats², either way.


def main(
    prompts: str,
    model: str = "HuggingFaceTB/SmolLM2-135M",
    out: Path = Path("runs/draws"),
    max_new_tokens: int = 32,
    limit: int = 18,
    k: int = 2500,
    large_limit: Annotated[int, typer.Option(help="How many of the prompts go on to --large-k.")] = 2,
    large_k: int = 20_000,
    budget: Annotated[int, typer.Option(help="Nodes for the search that finds the best responses.")] = 4096,
    device: str = "auto",
) -> None:
    """Print, for each K, how far the draws' two best responses are behind. The same command resumes."""
    texts = texts_of(prompts, limit, MAX_CHARS)
    pairs: list[tuple[Record, Record]] = []
    with kdps.open(model, device=device) as opened:
        for name, chosen, most in ("usual", texts[large_limit:], k), ("large", texts[:large_limit], large_k):
            if chosen:
                folder = out / name
                kdps.converge(
                    chosen,
                    opened,
                    out=folder,
                    k=most,
                    repeats=1,
                    eta=0,
                    budget=budget,
                    max_new_tokens=max_new_tokens,
                    chat=False,
                )
                pairs += zip(kdps.load(folder / REFERENCE), kdps.load(folder / "repeat-1"), strict=True)
    publish(out, _findings(pairs))


def best_known(*records: Record) -> list[float]:
    """The log-probabilities of the two best distinct responses in the records."""
    scores = {
        tuple(tokens): logprob
        for r in records
        for tokens, logprob in [
            (r["best_tokens"], r["best_logprob"]),
            (r["runner_up_tokens"], r["runner_up_logprob"]),
        ]
        if tokens is not None and logprob is not None
    }
    return sorted(scores.values(), reverse=True)[:2]


def shortfalls(searched: Record, sampled: Record) -> dict[int, Shortfall]:
    """One prompt's shortfall for each K. Draws that hold no two responses are infinitely far off."""
    first, second = best_known(searched, sampled)
    found = {}
    for rung in sampled["ladder"] or ():
        best, gap = rung["best_logprob"], rung["gap"]
        if best is None or gap is None:
            found[rung["k"]] = Shortfall(math.inf, math.inf, math.inf)
        else:
            found[rung["k"]] = Shortfall(
                first - best, second - (best - gap), abs(gap**2 - (first - second) ** 2)
            )
    return found


def _findings(pairs: Sequence[tuple[Record, Record]]) -> Iterator[str]:
    by_k: dict[int, list[Shortfall]] = defaultdict(list)
    for pair in pairs:
        for k, shortfall in shortfalls(*pair).items():
            by_k[k].append(shortfall)
    header = [
        "K",
        "prompts",
        "best behind",
        "runner-up behind",
        "error of the potential",
        "both responses found",
    ]
    yield from ("Medians, with their ranges.", "")
    yield from table(
        header,
        (
            [
                f"{k:,}",
                len(each),
                *map(_spread, zip(*each, strict=True)),
                sum(max(s[:2]) < SAME for s in each),
            ]
            for k, each in sorted(by_k.items())
        ),
    )
    potentials = [(first - second) ** 2 for first, second in (best_known(*pair) for pair in pairs)]
    proven = sum(searched["status"] == "exact" for searched, _ in pairs)
    yield f"The potential of the best responses known is {_spread(potentials)}, and proven for {proven} prompts."


def _spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


if __name__ == "__main__":
    run_study(main)
