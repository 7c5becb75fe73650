"""`kdps diff` in float32, beside the plain ways to compare two versions in their best precision."""

import copy
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from studies.fragility.rounding import round_weights
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

import kdps
from benchmarks import change
from benchmarks.machine import best_dtype, describe, timed
from kdps.models.checkpoints.loading import quiet
from kdps.models.devices import choose_device
from kdps.options.groups import Selection
from kdps.prompts.sources import read_prompts

GROUPS = (32, 64, 96)  # Weights that share a scale, in the three rivals.


class Plain:
    """The job as it is done without kdps."""

    def __init__(self, tokenizer: Any, texts: Sequence[str], length: int) -> None:
        self._tokenizer, self._length = tokenizer, length
        chats = [[{"role": "user", "content": text}] for text in texts]
        self._prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, return_dict=False)

    def generate(self, model: Any, batch: int) -> list[list[int]]:
        responses, end = [], self._tokenizer.eos_token_id
        for start in range(0, len(self._prompts), batch):
            prompts = {"input_ids": self._prompts[start : start + batch]}
            inputs = self._tokenizer.pad(prompts, padding_side="left", return_tensors="pt").to(model.device)
            output = model.generate(**inputs, do_sample=False, max_new_tokens=self._length)
            for tokens in output[:, inputs["input_ids"].shape[1] :].tolist():
                responses.append(tokens[: tokens.index(end) + 1] if end in tokens else tokens)
        return responses

    @torch.inference_mode()
    def score(self, model: Any, responses: Sequence[list[int]]) -> float:
        """One unpadded pass for each response, with logits only where they are needed. It computes no KL."""
        total: Tensor | float = 0.0
        for prompt, response in zip(self._prompts, responses, strict=True):
            tokens = torch.tensor([prompt + response], device=model.device)
            logits = model(tokens[:, :-1], logits_to_keep=len(response), use_cache=False).logits[0]
            total += logits.log_softmax(dim=1).gather(1, tokens[0, len(prompt) :, None]).sum()
        return float(total)


app = typer.Typer(add_completion=False)


@app.command()
def accuracy(
    questions: Annotated[Path, typer.Argument(help="Short questions, with a column `answer`.")],
    ggufs: Annotated[Path, typer.Argument(help="A folder with Q8_0.gguf and Q4_0.gguf of the model.")],
    count: int = 50,
    only: Annotated[list[str] | None, typer.Option(help="The name of a row. Repeatable.")] = None,
) -> None:
    """The change in accuracy of SmolLM2-360M-Instruct, against independent draws."""
    print(describe(choose_device("auto")), change.HEAD, sep="\n\n", flush=True)
    for name, comparison in change.comparisons(questions, ggufs).items():
        if name in (only or [name]):
            print(change.table_row(name, comparison, count), flush=True)


@app.command()
def greedy(
    prompts: Annotated[Path, typer.Argument(help="Prompts for the chat model.")],
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    count: int = 24,
    tokens: int = 256,
    bits: int = 8,
    device: str = "auto",
) -> None:
    """Against `generate` and scoring passes. kdps's times include its checks, hashing and report, but no loading."""
    where = choose_device(device)
    print(describe(where), flush=True)
    texts = [each.text for each in read_prompts(prompts, Selection(limit=count, max_chars=300), print)]
    with quiet(), tempfile.TemporaryDirectory() as folder:
        first = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).to(where)
        tokenizer = AutoTokenizer.from_pretrained(model)
        plain = Plain(tokenizer, texts, tokens)

        peer = copy.deepcopy(first).to(best_dtype(where))
        tried = {batch: timed(partial(plain.generate, peer, batch)) for batch in (count, -(-count // 2))}
        batch = min(tried, key=lambda size: tried[size][0])
        writing, responses = tried[batch]
        scoring = timed(lambda: plain.score(peer, responses))[0]
        print(f"\n{sum(map(len, responses)):,} tokens. generate takes {writing:.1f} s at batch {batch}.\n")
        rivals = [copy.deepcopy(first) for _ in GROUPS]
        for rival, group in zip(rivals, GROUPS, strict=True):
            round_weights(rival, bits, group)
        options: dict[str, Any] = {"out": folder, "max_new_tokens": tokens, "progress": False}
        ours, found = timed(lambda: kdps.diff(texts, first, rivals, tokenizer=tokenizer, **options))
        theirs = writing + scoring + sum(_plain_seconds(plain, rival, batch, responses) for rival in rivals)
        print(f"Responses that differ at {bits} bits: {[each['differ'] for each in found['comparisons']]}")
        print(f"kdps takes {ours:.1f} s, and the plain way {theirs:.1f} s ({theirs / ours:.2f}×).")


def _plain_seconds(plain: Plain, rival: Any, batch: int, responses: Sequence[list[int]]) -> float:
    rival.to(best_dtype(rival.device))
    return timed(lambda: (plain.generate(rival, batch), plain.score(rival, responses)))[0]


if __name__ == "__main__":
    app()
