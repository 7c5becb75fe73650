"""`kdps flip` in float32, beside OpenVINO and beside trying every pair, without model loading."""

import json
import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

import typer
from transformers import AutoTokenizer

import kdps
from benchmarks.counting import time_counting
from benchmarks.machine import describe, timed
from kdps.models.checkpoints.loading import quiet
from kdps.models.devices import choose_device
from kdps.models.vocabulary import Vocabulary
from kdps.questions.flip.edits.catalogue import Catalogue
from kdps.questions.flip.edits.edit import Edit, applied
from kdps.questions.flip.edits.listing import Listing
from kdps.questions.flip.options import FlipOptions
from kdps.runner.record import Record
from kdps.store.records import Prompt

EXAMPLES = 5
RIVALS = 3
TEMPLATE = "{examples}{fact}"
LENGTH = 6
STOPS = (".", ",", "\n")
OPEN = {"max_new_tokens": LENGTH, "stop": STOPS}


def main(
    facts: Annotated[
        Path, typer.Argument(help="JSON Lines with a prompt, a list of answers and a relation.")
    ],
    openvino: Annotated[Path, typer.Argument(help="The Python environment that has the peer.")],
    model: str = "HuggingFaceTB/SmolLM2-135M",
    timed_count: int = 20,
    pair_count: int = 150,
    device: str = "auto",
) -> None:
    """Print Markdown. Each fact follows five of its relation, and only its own line is edited."""
    where = choose_device(device)
    print(describe(where), flush=True)
    rows = few_shot(facts)
    with quiet(), kdps.open(model, device=where.type, dtype="float32") as opened:
        _speed(opened, openvino, model, rows[:timed_count])
        print(
            "\n| Answers | Prompts | One edit flips | Only two flip | Found on a tenth |\n" + "|---" * 5 + "|"
        )
        _pairs(opened, "Open", rows[:pair_count], OPEN)
        _pairs(opened, f"{RIVALS + 1} choices", rows[:pair_count], {"choices": "choices"})


def few_shot(facts: Path) -> list[dict[str, Any]]:
    """Each fact with the first few of its relation, which are not asked, and with others' answers as wrong choices."""
    every = list(map(json.loads, facts.read_text(encoding="utf-8").splitlines()))
    examples: dict[str, list[str]] = defaultdict(list)
    chance, rows = random.Random(0), []
    for row in every:
        if len(shown := examples[row["relation"]]) < EXAMPLES:
            shown.append(f"{row['prompt']} {row['answer'][0]}.\n")
            continue
        related = {each["answer"][0] for each in every if each["relation"] == row["relation"]}
        wrong = sorted(related - set(row["answer"]))
        choices = [row["answer"][0], *chance.sample(wrong, min(RIVALS, len(wrong)))]
        rows.append({"examples": "".join(shown), "fact": row["prompt"], "choices": choices})
    return rows


def _flip(model: kdps.OpenModel, rows: Sequence[dict[str, Any]], **options: Any) -> list[Record]:
    return list(kdps.flip(rows, model, template=TEMPLATE, fields="fact", progress=False, **options))


def _edits(row: dict[str, Any]) -> list[Edit]:
    prompt = Prompt(TEMPLATE.format(**row), None, row)
    settings = FlipOptions(edits=("harmless",), template=TEMPLATE, fields=("fact",))
    return Catalogue(prompt, settings, Listing([], []), is_continued=True).edits


def _speed(opened: kdps.OpenModel, openvino: Path, model: str, rows: Sequence[dict[str, Any]]) -> None:
    """The peer writes each variant's greedy response, with its prefix cache."""
    seconds, records = timed(lambda: _flip(opened, rows, max_edits=1, **OPEN))
    texts = dict.fromkeys(
        text
        for row, record in zip(rows, records, strict=True)
        for text in (record["prompt"], *(applied(record["prompt"], [edit])[0] for edit in _edits(row)))
    )
    vocabulary = Vocabulary(AutoTokenizer.from_pretrained(model))
    prompts = [tuple(vocabulary.encode(text)) for text in texts]
    ends = vocabulary.stop_suspects(STOPS)
    peer = time_counting(openvino, model, prompts, [1] * len(prompts), LENGTH, ends, do_sample=False)
    flips = sum(record["flip_prompt"] is not None for record in records)
    print(
        f"\n{len(texts):,} texts of {len(rows)} prompts, of which {flips} flip: kdps {seconds:.1f} s, "
        f"OpenVINO {peer.seconds:.1f} s ({peer.seconds / seconds:.1f}×).",
        flush=True,
    )


def _pairs(
    opened: kdps.OpenModel, name: str, rows: Sequence[dict[str, Any]], options: dict[str, Any]
) -> None:
    """A prompt's tenth includes its single edits. Where that finds nothing, every pair is tried."""

    def flips(row: dict[str, Any], tries: int) -> bool:
        (record,) = _flip(opened, [row], max_edits=2, max_tries=tries, **options)
        return record["flip_prompt"] is not None

    singles = _flip(opened, rows, max_edits=1, **options)
    steady = [row for row, record in zip(rows, singles, strict=True) if record["flip_prompt"] is None]
    found = missed = 0
    for row in steady:
        edits = _edits(row)
        tries = len(edits) + sum(not first.clashes(second) for first, second in combinations(edits, 2))
        if flips(row, tries // 10):
            found += 1
        elif flips(row, tries):
            missed += 1
    print(f"| {name} | {len(rows)} | {len(rows) - len(steady)} | {found + missed} | {found} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
