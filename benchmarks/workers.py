"""Two one-thread workers on Ray against one, and against one process without Ray."""

import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import typer

from benchmarks.machine import isolated
from kdps.prompts.sources import read_prompts
from kdps.questions.measure.options import MeasureOptions
from kdps.report.progress import ProgressBar
from kdps.runner.pipeline import measure_into
from kdps.runner.spec import ModelSpec


class _Clock(ProgressBar):
    """Counts nodes from the first report on, when loading is over."""

    def __init__(self) -> None:
        super().__init__(shown=False)
        self.first = self.last = 0.0
        self.nodes = 0

    def advance(self, finished: Sequence[int], nodes: int) -> None:
        self.nodes += nodes if self.first else 0
        self.last = time.perf_counter()
        self.first = self.first or self.last


def timed(file: Path, model: str, limit: int, workers: int | None) -> tuple[float, float]:
    """The seconds of the whole run, and the nodes a second while it measures."""
    options = {"limit": limit, "max_chars": 64, "max_new_tokens": 4, "device": "cpu", "workers": workers}
    settings = MeasureOptions.from_keywords(options)
    clock, start = _Clock(), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        measure_into(
            Path(folder),
            read_prompts(file, settings, print),
            ModelSpec(model=model, settings=settings),
            clock,
        )
    return time.perf_counter() - start, clock.nodes / (clock.last - clock.first)


def main(prompts: Path, model: str = "HuggingFaceTB/SmolLM2-135M", limit: int = 612) -> None:
    """Print a Markdown table. Run nothing else meanwhile."""
    os.environ["OMP_NUM_THREADS"] = "1"
    print("| Workers | Seconds in all | Nodes/s while measuring |\n|---|---|---|")
    for workers in None, 1, 2:
        seconds, rate = isolated(timed, prompts, model, limit, workers)
        print(f"| {workers or 'No Ray'} | {seconds:.0f} | {rate:.0f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
