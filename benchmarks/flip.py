"""`kdps flip` beside padded batches and beside trying every pair, in float32, without model loading."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from transformers import AutoModelForCausalLM, AutoTokenizer

import kdps
from benchmarks.machine import describe, timed
from kdps.analysis.records.record import Record
from kdps.models.checkpoints.loading import quiet
from kdps.models.devices import choose_device
from kdps.prompts.edits.catalogue import Catalogue
from kdps.prompts.edits.edit import Edit, applied
from kdps.prompts.edits.listing import Listing
from kdps.settings.measuring import Settings
from kdps.store.records import Prompt

EXAMPLES = 5
TEMPLATE = "{examples}{fact}"
BATCHES = (16, 64)


def main(
    facts: Annotated[
        Path, typer.Argument(help="JSON Lines with a prompt, a list of answers and a relation.")
    ],
    model: str = "HuggingFaceTB/SmolLM2-135M",
    timed_count: int = 20,
    pair_count: int = 60,
    device: str = "auto",
) -> None:
    """Print Markdown. Each fact follows five of its relation, and only its own line is edited."""
    where = choose_device(device)
    print(describe(where), flush=True)
    rows = few_shot(facts)
    with quiet(), kdps.open(model, device=where.type, dtype="float32") as opened:
        plain = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).to(where)
        _speed(opened, plain, AutoTokenizer.from_pretrained(model), rows[:timed_count])
        _pairs(opened, rows[:pair_count])


def few_shot(facts: Path) -> list[dict[str, Any]]:
    """Each fact with the first few of its relation, which are not asked."""
    examples: dict[str, list[str]] = defaultdict(list)
    rows = []
    for row in map(json.loads, facts.read_text(encoding="utf-8").splitlines()):
        if len(shown := examples[row["relation"]]) < EXAMPLES:
            shown.append(f"{row['prompt']} {row['answer'][0]}.\n")
        else:
            rows.append({"examples": "".join(shown), "fact": row["prompt"]})
    return rows


def _flip(model: kdps.OpenModel, rows: Sequence[dict[str, Any]], **options: Any) -> list[Record]:
    options |= {"template": TEMPLATE, "fields": "fact", "max_new_tokens": 6, "stop": [".", ",", "\n"]}
    return list(kdps.flip(rows, model, progress=False, **options))


def _edits(row: dict[str, Any]) -> list[Edit]:
    prompt = Prompt(TEMPLATE.format(**row), None, row)
    settings = Settings(edits=("harmless",), template=TEMPLATE, fields=("fact",))
    return Catalogue(prompt, settings, Listing([], []), is_continued=True).edits


def _speed(opened: kdps.OpenModel, plain: Any, tokenizer: Any, rows: Sequence[dict[str, Any]]) -> None:
    """The peer scores one response after each variant, and so doesn't learn what a variant says instead."""
    seconds, records = timed(lambda: _flip(opened, rows, max_edits=1))
    sequences = sorted(
        (
            (tokenizer.encode(text) + (record["best_tokens"] or []), len(record["best_tokens"] or ()))
            for row, record in zip(rows, records, strict=True)
            for text in {record["prompt"], *(applied(record["prompt"], [edit])[0] for edit in _edits(row))}
        ),
        key=lambda each: len(each[0]),
    )
    sample = sequences[:: len(sequences) // max(BATCHES)][: max(BATCHES)]
    batch = min(BATCHES, key=lambda size: timed(lambda: _score(plain, sample, size))[0])
    theirs, _ = timed(lambda: _score(plain, sequences, batch))
    flips = sum(record["flip_prompt"] is not None for record in records)
    print(
        f"\n{len(sequences):,} texts of {len(rows)} prompts, of which {flips} flip: kdps {seconds:.1f} s, "
        f"padded batches of {batch} {theirs:.1f} s ({theirs / seconds:.1f}×).",
        flush=True,
    )


@torch.inference_mode()
def _score(model: Any, sequences: Sequence[tuple[list[int], int]], batch: int) -> None:
    """Batches of similar lengths, padded on the left, with logits only where the responses are."""
    for start in range(0, len(sequences), batch):
        tokens, lengths = zip(*sequences[start : start + batch], strict=True)
        longest = max(map(len, tokens))
        inputs = torch.tensor([[0] * (longest - len(each)) + each for each in tokens], device=model.device)
        mask = torch.tensor(
            [[0] * (longest - len(each)) + [1] * len(each) for each in tokens], device=model.device
        )
        output = model(
            inputs[:, :-1], attention_mask=mask[:, :-1], logits_to_keep=max(lengths), use_cache=False
        )
        output.logits.log_softmax(dim=2).gather(2, inputs[:, -max(lengths) :, None]).sum().item()


def _pairs(opened: kdps.OpenModel, rows: Sequence[dict[str, Any]]) -> None:
    """A prompt's tenth includes its single edits. Where that finds nothing, every pair is tried."""
    found = missed = single = 0
    for row in rows:
        edits = _edits(row)
        pairs = sum(not first.clashes(second) for at, first in enumerate(edits) for second in edits[:at])
        (record,) = _flip(opened, [row], max_tries=(len(edits) + pairs) // 10, max_edits=2)
        is_found = bool(record["flip_edits"])
        if not is_found:
            (record,) = _flip(opened, [row], max_tries=len(edits) + pairs, max_edits=2)
        size = len(record["flip_edits"] or ())
        single += size == 1
        found += size == 2 and is_found
        missed += size == 2 and not is_found
    print(
        f"\nOf {len(rows)} prompts, one edit flips {single}, and only two flip "
        f"{found + missed}. A tenth of the tries finds a pair for {found}."
    )


if __name__ == "__main__":
    typer.run(main)
