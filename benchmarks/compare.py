"""kdps beside its peers, in float32, on the same threads, without model loading."""

from importlib.util import find_spec
from pathlib import Path

import typer

from benchmarks.machine import describe, isolated
from benchmarks.peers import TIMED_PROMPTS, TOP_P, time_peer
from benchmarks.timing import HEADER, row, time_kdps
from kdps.models.devices import choose_device
from kdps.prompts.sources import read_prompts
from kdps.settings.measuring import Selection

K = 2500
CASES = [
    ("sample", 8, 16),
    ("exact", 8, 16),
    ("sample", 32, 4),
    ("exact", 4, 200),
]  # Method, tokens, prompts.
PEER_PROMPTS = {8: 16, 32: 4}  # By new tokens.


def main(
    prompts: Path, model: str = "HuggingFaceTB/SmolLM2-135M", device: str = "auto", peers: bool = True
) -> None:
    """Print Markdown tables for the first prompts of a file. Run nothing else meanwhile."""
    texts = [prompt.text for prompt in read_prompts(prompts, Selection(limit=200), print)]
    where = choose_device(device)
    print(f"{model}, K = {K:,}, top-p {TOP_P}, on {describe(where)}\n\n{HEADER}", flush=True)
    ours = {}
    for method, length, count in CASES:
        options = {"method": method, "max_new_tokens": length, "k": K, "top_p": TOP_P, "device": device}
        timing = isolated(time_kdps, model, texts[:count], **options)
        ours[method, length] = timing.seconds / timing.prompts
        print(row(f"{method}, {length} tokens, {timing.prompts} prompts", timing), flush=True)
    if not peers:
        return

    names = ["generate", *["CTranslate2"] * (where.type != "mps")]
    names += ["vLLM"] * bool(where.type == "cuda" and find_spec("vllm"))
    print(
        f"\nEach peer is timed on one batch for each of {TIMED_PROMPTS} prompts, and scaled up to K draws.\n"
    )
    print(
        "| Peer | Tokens | Batch | Seconds a prompt | Speed-up of kdps | ms a draw, by batch |\n"
        + "|---" * 6
        + "|"
    )
    for length, count in PEER_PROMPTS.items():
        for name in names:
            peer = isolated(time_peer, name, model, where.type, texts[:count], length, K)
            seconds = peer.seconds_per_draw * K
            gains = ", ".join(f"{m} {seconds / own:.1f}×" for (m, n), own in ours.items() if n == length)
            tried = ", ".join(f"{batch}: {1000 * each:.0f}" for batch, each in peer.tried.items())
            print(f"| {name} | {length} | {peer.batch} | {seconds:.1f} | {gains} | {tried} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
