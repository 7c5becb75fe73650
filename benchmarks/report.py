"""How long report.html takes to open and to answer, in Chromium."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import typer
from playwright.sync_api import sync_playwright
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

import kdps

ACTIONS = {
    "move the slider": "epsilon.value = epsilon.max / 3; epsilon.dispatchEvent(new Event('input'))",
    "colour by a column": "update({colour: 'group'})",
    "sort": "document.querySelectorAll('th button')[3].click()",
    "search": "update({search: 'the'})",
}
# Runs an action, and waits until the frame that it changed is on the screen.
TIMED = """async () => {{
    const start = performance.now(); {};
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
    return (performance.now() - start) / 1000;
}}"""


def main(prompts: Path, count: int = 20_000, tokenizer: str = "HuggingFaceTB/SmolLM2-135M") -> None:
    """Maps the file's lines, numbered and repeated, on a tiny random model."""
    lines = prompts.read_text("utf-8").splitlines()
    rows = [{"prompt": f"{at}. {lines[at % len(lines)]}", "id": at, "group": at % 5} for at in range(count)]
    words = AutoTokenizer.from_pretrained(tokenizer)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(words), initializer_range=0.3, **sizes))
    run = kdps.measure(rows, model, tokenizer=words, max_new_tokens=1, progress=False)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        start = time.perf_counter()
        kdps.map(run, folder, projection="pca")
        report = Path(folder, "report.html")
        print(
            f"{count:,} prompts: drawn in {time.perf_counter() - start:.0f} s, {report.stat().st_size / 1e6:.1f} MB"
        )
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        trials = [_trial(browser, report) for _ in range(5)]
    for name in trials[0]:
        print(f"{name}: {statistics.median(trial[name] for trial in trials):.2f} s")


def _trial(browser: Any, report: Path) -> dict[str, float]:
    with browser.new_page(viewport={"width": 1366, "height": 860}) as page:
        start = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector("body[data-ready]")
        page.evaluate(TIMED.format(""))
        opened = time.perf_counter() - start
        return {"open": opened} | {name: page.evaluate(TIMED.format(code)) for name, code in ACTIONS.items()}


if __name__ == "__main__":
    typer.run(main)
