"""How cost grows with the length of responses, the length of prompts and the number of prompts."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import typer
from transformers import AutoTokenizer

from benchmarks.machine import describe, isolated
from benchmarks.timing import HEADER, row, time_kdps
from kdps.models.devices import choose_device
from kdps.options.groups import Selection
from kdps.prompts.sources import read_prompts

LONG = 1000
NODES = 6000


def main(prompts: Path, model: str = "HuggingFaceTB/SmolLM2-135M", device: str = "auto") -> None:
    """Print a Markdown table. Run nothing else meanwhile."""
    texts = [prompt.text for prompt in read_prompts(prompts, Selection(), print)]
    print(f"{model} on {describe(choose_device(device))}\n\n{HEADER}", flush=True)

    def case(name: str, chosen: list[str], length: int, budget: int = 20_000) -> None:
        timing = isolated(time_kdps, model, chosen, max_new_tokens=length, budget=budget, device=device)
        print(row(name, timing), flush=True)

    for length in 1, 2, 4, 6, 8, 10:
        case(f"8 prompts, {length} tokens", texts[:8], length)

    tokenizer = AutoTokenizer.from_pretrained(model)
    long = tokenizer.decode(tokenizer.encode(" ".join(texts[:500]), verbose=False)[:LONG])
    for prompt in texts[0], long:
        case(f"One prompt of {len(tokenizer.encode(prompt)):,} tokens, {NODES:,} nodes", [prompt], 16, NODES)

    # A number before each prompt keeps the repeats of a short file distinct.
    many = [f"{at // len(texts) + 1}. {texts[at % len(texts)]}" for at in range(2000)]
    for count in 200, 2000:
        case(f"{count:,} prompts, 2 tokens", many[:count], 2)

    print(f"\n`kdps --help`: {statistics.median(_help_seconds() for _ in range(9)):.2f} s")


def _help_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "kdps", "--help"], check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    typer.run(main)
