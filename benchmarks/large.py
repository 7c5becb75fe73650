"""What `map`, `compare` and `export` cost on large runs, whose results are made up."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer

from benchmarks.watching import watch
from kdps.questions.measure.options import MeasureOptions
from kdps.questions.measure.responses import ResponsesResult
from kdps.store.manifest import Manifest
from kdps.store.records import Prompt
from kdps.store.writer import writing_run

TOPICS = 24  # Dimensions in which the hidden states mostly vary.


def make_run(folder: Path, count: int, width: int, seed: int) -> None:
    """A run of prompts of about 70 characters, with two further columns and hidden states of that width."""
    prompts = [
        Prompt(
            f"Question {at}: which of these rivers is the longest in its own country?",
            None,
            {"id": at, "part": at % 5},
        )
        for at in range(count)
    ]
    manifest = Manifest(
        model=f"model-{seed}",
        settings=MeasureOptions(max_new_tokens=4),
        prompt_count=count,
        prompt_digest="",
        fingerprint={"vocabulary": "", "chat_template": None},
        tolerance=1e-5,
        device="cpu",
        created="2026-01-01T00:00:00+00:00",
        versions={"kdps": "0.1.0"},
    )
    random = np.random.default_rng(seed)
    axes = random.normal(size=(TOPICS, width))
    with writing_run(folder, MeasureOptions) as writer:
        writer.begin(manifest, prompts)
        for result in _results(count, random):
            state = random.normal(size=TOPICS) @ axes + random.normal(size=width)
            writer.add(result, state.astype(np.float32))
            writer.save_if_due()


def _results(count: int, random: np.random.Generator) -> Iterator[ResponsesResult]:
    for index, (gap, odd) in enumerate(
        zip(random.exponential(size=count), random.random(count) < 0.1, strict=True)
    ):
        yield ResponsesResult(
            index=index,
            status="exact",
            gap=gap,
            potential=gap**2,
            gap_low=gap,
            gap_high=gap,
            best=" The Rhine." if odd else " The Nile.",
            best_tokens=[1, 2 + int(odd), 4, 0],
            best_logprob=-1.0,
            best_ending="stop",
            runner_up=" The Amazon.",
            runner_up_tokens=[1, 5, 4, 0],
            runner_up_logprob=-1.0 - gap,
            fork=1,
            fork_prefix=" The",
            fork_best=" Rhine" if odd else " Nile",
            fork_runner_up=" Amazon",
        )


def main(compared: int = 50_000, exported: int = 500_000, width: int = 576) -> None:
    """Print a Markdown table. Run nothing else meanwhile."""
    with tempfile.TemporaryDirectory() as name:
        before, after, large = (Path(name, each) for each in ("before", "after", "large"))
        for seed, (folder, count) in enumerate([(before, compared), (after, compared), (large, exported)]):
            make_run(folder, count, width, seed)
        commands = {
            "compare": (compared, "compare", before, after),
            "compare --out": (
                compared,
                "compare",
                before,
                after,
                "--projection",
                "pca",
                "--out",
                Path(name, "change"),
            ),
            "map": (compared, "map", after, "--projection", "pca", "--out", Path(name, "map")),
            "export to Parquet": (exported, "export", large, "--out", Path(name, "large.parquet")),
        }
        print("| Command | Prompts | Seconds | Peak GB |\n|---|---|---|---|")
        for title, (prompts, *arguments) in commands.items():
            usage = watch("-m", "kdps", *arguments)
            print(f"| `{title}` | {prompts:,} | {usage.seconds:.0f} | {usage.gigabytes:.2f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
