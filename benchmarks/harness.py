"""`kdps measure --choices` beside lm-evaluation-harness, on questions that follow the same five examples."""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

import kdps
from benchmarks.machine import best_dtype, describe, timed
from kdps.models.devices import choose_device

EXAMPLES = 5
BATCHES = (8, 32)
TRIAL = 16  # Questions on which the harness's batch size is chosen.


def main(
    questions: Annotated[Path, typer.Argument(help="OpenBookQA, as published.")],
    model: str = "HuggingFaceTB/SmolLM2-135M",
    device: str = "auto",
) -> None:
    """Print Markdown. Prompts are those of the harness's own task, and the examples are the file's last rows."""
    where = choose_device(device)
    print(describe(where), flush=True)
    items = list(map(json.loads, questions.read_text(encoding="utf-8").splitlines()))
    examples = "".join(
        f"{item['question']['stem']} {choice['text']}\n\n"
        for item in items[-EXAMPLES:]
        for choice in item["question"]["choices"]
        if choice["label"] == item["answerKey"]
    )
    prompts = [examples + item["question"]["stem"] for item in items]
    choices = [[choice["text"] for choice in item["question"]["choices"]] for item in items]
    rows = [
        {"prompt": prompt, "choices": [{"text": f" {text}", "context": prompt} for text in texts]}
        for prompt, texts in zip(prompts, choices, strict=True)
    ]
    with kdps.open(model, device=where.type, dtype="float32") as opened:
        ours, records = timed(lambda: list(kdps.measure(rows, opened, choices="choices", progress=False)))

    requests = [
        Instance("loglikelihood", {}, (prompt, f" {text}"), at)
        for prompt, texts in zip(prompts, choices, strict=True)
        for at, text in enumerate(texts)
    ]
    peers = [HFLM(model, device=where.type, dtype=best_dtype(where), batch_size=size) for size in BATCHES]
    peer = min(peers, key=lambda each: timed(lambda: each.loglikelihood(requests[: 4 * TRIAL], True))[0])
    theirs, scores = timed(lambda: peer.loglikelihood(requests, True))
    own = [score for record in records for score in record["choice_logprobs"] or ()]
    apart = np.abs(np.array(own) - [score for score, _ in scores]).max()
    print(
        f"\n{len(rows)} questions: kdps {ours:.1f} s, the harness at batch {peer.batch_size} {theirs:.1f} s "
        f"({theirs / ours:.1f}×). The scores are at most {apart:.1e} nats apart."
    )


if __name__ == "__main__":
    typer.run(main)
