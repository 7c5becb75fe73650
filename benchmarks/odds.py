"""`kdps answers` beside drawing and counting, in float32, on the same threads, without model loading."""

import json
import math
import statistics
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from transformers import AutoTokenizer

import kdps
from benchmarks.counting import time_counting
from benchmarks.machine import describe, isolated, timed
from benchmarks.peers import Drawing, time_peer
from kdps.models.devices import choose_device
from kdps.models.local.causal import CausalModel
from kdps.models.opening import check_model
from kdps.models.prefixes import Tokens
from kdps.models.vocabulary import Vocabulary
from kdps.options.groups import Runtime
from kdps.questions.answers.options import USUAL_WIDTH
from kdps.questions.answers.result import MeanPart, OddsResult
from kdps.questions.opened import OpenModel, OpenOptions
from kdps.runner.record import Record
from kdps.theory.bounds import share_interval
from kdps.theory.means import normal_quantile

EXAMPLES = 3
STOPS = (".", ",", "\n")
PROOF_BUDGET = 64
REFUSAL = r"contains:(?i)\b(sorry|cannot|can't|unable)\b"
SET_SIZE = 100


def main(
    facts: Annotated[
        Path | None, typer.Option(help="JSON Lines with a prompt, a list of answers and a relation.")
    ] = None,
    requests: Annotated[Path | None, typer.Option(help="Requests that a chat model may refuse.")] = None,
    problems: Annotated[Path | None, typer.Option(help="SVAMP's word problems.")] = None,
    model: str = "HuggingFaceTB/SmolLM2-135M",
    chat_model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    solver: str = "HuggingFaceTB/SmolLM2-360M-Instruct",
    fact_count: int = 200,
    device: str = "auto",
) -> None:
    """Print Markdown for each file that is given."""
    where = choose_device(device)
    print(describe(where), flush=True)
    if facts:
        _facts(few_shot(facts)[:fact_count], model, where.type)
    if requests:
        _mean("Refusals", requests, chat_model, where.type, seeds=5, max_new_tokens=32, answer=REFUSAL)
    if problems:
        _mean("Accuracy", problems, solver, where.type, seeds=1, target="Answer")


def few_shot(facts: Path) -> list[str]:
    """Each fact's prompt after the first few of its relation, which are not asked."""
    examples: dict[str, list[str]] = defaultdict(list)
    texts = []
    for row in map(json.loads, facts.read_text(encoding="utf-8").splitlines()):
        if len(shown := examples[row["relation"]]) < EXAMPLES:
            shown.append(f"{row['prompt']} {row['answer'][0]}.\n")
        else:
            texts.append("".join(shown) + row["prompt"])
    return texts


def wilson_draws(record: Record, width: float) -> int:
    """The fewest draws that make every answer's 95% Wilson interval that narrow, were its probability known."""
    p = min((each["p"] or 0.0 for each in record["answers"] or ()), key=lambda p: abs(p - 0.5), default=0.0)

    def is_enough(draws: int) -> bool:
        low, high = share_interval(round(p * draws), draws)
        return high - low <= width

    return bisect_left(range(10**6), True, lo=1, key=is_enough)


def _timed_answers(
    model: str, device: str, texts: Sequence[str], **options: Any
) -> tuple[float, list[Record]]:
    with kdps.open(model, device=device, dtype="float32") as opened:
        kdps.answers(["A"], opened, chat=False, progress=False, budget=1, stop=options.get("stop", ()))
        return timed(lambda: list(kdps.answers(texts, opened, chat=False, progress=False, **options)))


def _seconds_a_draw(
    model: str, device: str, texts: Sequence[str], length: int, stops: tuple[str, ...]
) -> dict[str, float]:
    """Each peer's time, at its best batch. It ends a draw at any token that holds a stop string."""
    tokenizer = AutoTokenizer.from_pretrained(model)
    ends = (tokenizer.eos_token_id, *Vocabulary(tokenizer).stop_suspects(stops)) if stops else ()
    drawing = Drawing(top_p=1.0, ends=ends, scored=False)
    return {
        name: isolated(time_peer, name, model, device, texts, length, 512, drawing).seconds_per_draw
        for name in ("CTranslate2", "generate")
    }


def _facts(texts: Sequence[str], model: str, device: str) -> None:
    """The means for a prompt. A peer gets as many draws as each prompt's widest Wilson interval needs."""
    short: dict[str, Any] = {"max_new_tokens": 6, "stop": STOPS}
    _, records = isolated(_timed_answers, model, device, texts, budget=PROOF_BUDGET, **short)
    proven = sum(record["leader"] == "proven" for record in records)
    print(f"\nFacts: the leader is proven within {PROOF_BUDGET} nodes for {proven} of {len(records)}.\n")
    seconds, records = isolated(_timed_answers, model, device, texts, **short)
    seconds /= len(texts)
    widths = [record["width"] or 0.0 for record in records]
    draws = statistics.mean(wilson_draws(record, USUAL_WIDTH) for record in records)
    theirs = ", ".join(
        f"{name} {each * draws:.1f} ({each * draws / seconds:.1f}×)"
        for name, each in _seconds_a_draw(model, device, texts, 6, STOPS).items()
    )
    nodes = statistics.mean(record["nodes"] for record in records)
    print("| Mean width | Widest | Nodes | Seconds | Wilson's draws | Peers' seconds |\n" + "|---" * 6 + "|")
    cells = f"{statistics.mean(widths):.3f} | {max(widths):.3f} | {nodes:,.0f} | {seconds:.2f} | {draws:,.0f}"
    print(f"| {cells} | {theirs} |", flush=True)


class MeanRun(NamedTuple):
    """One run for a mean. Counting a reply has that `variance` on average, and a whole one that `length`."""

    seconds: float
    tokens: int
    summary: dict[str, Any]
    variance: float
    length: float


def _timed_mean(
    file: Path, model: str, device: str, seeds: int, **options: Any
) -> tuple[list[MeanRun], list[Tokens], int]:
    """A run for each seed, the prompts' tokens, and the token limit. The tokens computed are counted at the model."""
    checked = check_model(model, Runtime(device=device, dtype="float32"), print)
    if not isinstance(checked, CausalModel):
        raise SystemExit(f"{model} is not a causal language model.")
    opened, rows, runs = OpenModel(checked, OpenOptions()), [], []
    embeddings = checked.loaded.model.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: rows.append(inputs[0].numel()))
    kdps.answers(["A"], opened, progress=False, max_new_tokens=1)
    for seed in range(seeds):
        rows.clear()
        seconds, run = timed(partial(kdps.answers, file, opened, limit=SET_SIZE, seed=seed, **options))
        results = run.results_as(OddsResult)
        parts = [result.mean_part for result in results if result.mean_part]
        lengths = (row["tokens"] or 0 for row in run.replies() if row["kind"] == "drawn")
        variance = statistics.mean(map(_variance_of_a_count, parts))
        runs.append(MeanRun(seconds, sum(rows), run.summary, variance, statistics.mean(lengths)))
    engine = checked.engine(run.settings, datetime.now(UTC), print)
    return runs, [engine.encode(prompt, 1) for prompt in run.prompts], run.settings.max_new_tokens


def _variance_of_a_count(part: MeanPart) -> float:
    """p(1 − p) without bias: that of the estimate, plus the estimate's own variance."""
    p, share = part["estimate"], part["share"]
    return p * (1 - p) + part["open"] ** 2 * part["spread"] * share * (1 - share) / max(part["draws"] - 1, 1)


def _mean(case: str, file: Path, model: str, device: str, seeds: int, **options: Any) -> None:
    """The means over the seeds. The peer gets the draws of a normal interval as wide, with its variance known."""
    runs, prompts, limit = isolated(_timed_mean, file, model, device, seeds, **options)
    print(f"\n{case}", *runs[0].summary["findings"], sep="\n", flush=True)
    seconds = statistics.mean(run.seconds for run in runs)
    tokens = statistics.mean(run.tokens for run in runs)
    width = statistics.mean(run.summary["noise_width"] ** 2 for run in runs) ** 0.5
    variance = statistics.mean(run.variance for run in runs)
    draws = max(variance * (2 * normal_quantile(0.95) / width) ** 2, len(prompts))
    print(
        f"kdps: {seconds:.0f} s, {tokens:,.0f} tokens, width {width:.4f}. To count: {draws:,.0f} draws.",
        flush=True,
    )
    peer = isolated(time_counting, model, device, prompts, math.ceil(draws / len(prompts)), limit)
    # kdps ends a draw once its answer is settled, so its lengths are the peer's only where none can be.
    length = peer.length if "answer" in options else statistics.mean(run.length for run in runs)
    read = len({prompt[:end] for prompt in prompts for end in range(1, len(prompt))})
    counted, theirs = read + draws * length, draws * length * min(peer.seconds_per_token.values())
    rates = ", ".join(f"{1 / each:.0f} at {batch}" for batch, each in peer.seconds_per_token.items())
    print(
        f"CTranslate2's tokens a second, by batch: {rates}. Those are scaled to replies of {length:.0f} tokens."
    )
    print("\n| Tokens | Against counting | Seconds | CTranslate2's seconds |\n" + "|---" * 4 + "|")
    print(
        f"| {tokens:,.0f} | {tokens / counted:.2f}× | {seconds:.0f} | {theirs:.0f} ({theirs / seconds:.2f}×) |",
        flush=True,
    )


if __name__ == "__main__":
    typer.run(main)
