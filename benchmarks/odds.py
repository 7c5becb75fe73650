"""`kdps answers` beside drawing and counting, in float32, on the same threads, without model loading."""

import json
import statistics
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from transformers import AutoTokenizer

import kdps
from benchmarks.machine import describe, isolated, timed
from benchmarks.peers import Drawing, time_peer
from kdps.models.devices import choose_device
from kdps.models.vocabulary import Vocabulary
from kdps.options.groups import Selection
from kdps.prompts.sources import read_prompts
from kdps.runner.columns import Record
from kdps.theory.bounds import share_interval

EXAMPLES = 3
STOPS = (".", ",", "\n")
PROOF_BUDGET = 64
RULES = {
    "a refusal": r"contains:(?i)\b(sorry|cannot|can't|unable)\b",
    'the word "you"': r"contains:(?i)\byou\b",
}


def main(
    facts: Annotated[
        Path, typer.Argument(help="JSON Lines with a prompt, a list of answers and a relation.")
    ],
    requests: Annotated[Path, typer.Argument(help="Prompts for the chat model.")],
    model: str = "HuggingFaceTB/SmolLM2-135M",
    chat_model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    fact_count: int = 200,
    request_count: int = 12,
    device: str = "auto",
) -> None:
    """Print Markdown. A peer gets as many draws as each prompt's widest Wilson interval needs."""
    where = choose_device(device)
    print(describe(where), flush=True)
    texts = few_shot(facts)[:fact_count]
    short: dict[str, Any] = {"max_new_tokens": 6, "stop": STOPS}
    _, records = isolated(_timed_answers, model, where.type, texts, budget=PROOF_BUDGET, **short)
    proven = sum(record["leader"] == "proven" for record in records)
    print(f"\nFacts: the leader is proven within {PROOF_BUDGET} nodes for {proven} of {len(records)}.\n")
    print("| Case | Nodes | Seconds | Wilson's draws | Peers' seconds |\n" + "|---" * 5 + "|", flush=True)
    _row("Facts", model, where.type, texts, 0.05, _seconds_a_draw(model, where.type, texts, 6, STOPS), short)

    template = AutoTokenizer.from_pretrained(chat_model).apply_chat_template
    asked = read_prompts(requests, Selection(limit=request_count, max_chars=160), print)
    texts = [
        str(template([{"role": "user", "content": each.text}], tokenize=False, add_generation_prompt=True))
        for each in asked
    ]
    peers = _seconds_a_draw(chat_model, where.type, texts, 32, ())
    for name, rule in RULES.items():
        _row(
            f"Chat, {name}", chat_model, where.type, texts, 0.1, peers, {"max_new_tokens": 32, "answer": rule}
        )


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


def _row(
    case: str,
    model: str,
    device: str,
    texts: Sequence[str],
    width: float,
    peers: dict[str, float],
    options: dict[str, Any],
) -> None:
    """Print the means for a prompt."""
    seconds, records = isolated(_timed_answers, model, device, texts, width=width, **options)
    if any((record["width"] or 0) > width for record in records):
        raise SystemExit(f"{case}: the budget didn't reach the width.")
    seconds /= len(texts)
    draws = statistics.mean(wilson_draws(record, width) for record in records)
    theirs = ", ".join(
        f"{name} {each * draws:.1f} ({each * draws / seconds:.1f}×)" for name, each in peers.items()
    )
    nodes = statistics.mean(record["nodes"] for record in records)
    print(f"| {case}, width {width} | {nodes:,.0f} | {seconds:.2f} | {draws:,.0f} | {theirs} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
