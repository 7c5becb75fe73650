"""kdps beside its peers, in float32, on the same threads, without model loading."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import anytime, few_rows, host
from benchmarks.machine import describe, isolated
from benchmarks.peers import TIMED_PROMPTS, TOP_P, time_peer
from benchmarks.timing import HEADER, Timing, row, time_kdps
from kdps.models.devices import choose_device
from kdps.options.groups import Selection
from kdps.prompts.sources import read_prompts

K = 2500
# Method, tokens, prompts.
CASES = [("sample", 8, 16), ("exact", 8, 16), ("sample", 32, 4), ("exact", 4, 200)]
PEER_PROMPTS = {8: 16, 32: 4}  # By new tokens.
BEAM_PROMPTS = 20
TRACED_PROMPTS = 6


def main(
    prompts: Path,
    model: str = "HuggingFaceTB/SmolLM2-135M",
    device: str = "auto",
    peers: bool = True,
    problems: Annotated[Path | None, typer.Option(help="The prompts to trace, if not the same.")] = None,
    template: Annotated[str | None, typer.Option(help="Builds those from their columns.")] = None,
    chat_model: Annotated[
        str, typer.Option(help="The model to trace.")
    ] = "HuggingFaceTB/SmolLM2-360M-Instruct",
    baseline: Annotated[
        Path | None, typer.Option(help="A checkout to compare the toy model's rate with.")
    ] = None,
) -> None:
    """Print Markdown for the first prompts of a file. Run nothing else meanwhile."""
    texts = [prompt.text for prompt in read_prompts(prompts, Selection(limit=200), print)]
    traced = read_prompts(problems or prompts, Selection(limit=TRACED_PROMPTS, template=template), print)
    where = choose_device(device)
    _say(f"{model}, K = {K:,}, top-p {TOP_P}, on {describe(where)}\n\n{HEADER}")
    ours = {}
    for method, length, count in CASES:
        options = {"method": method, "max_new_tokens": length, "k": K, "top_p": TOP_P, "device": device}
        ours[method, length] = timing = isolated(time_kdps, model, texts[:count], **options)
        _say(row(f"{method}, {length} tokens, {timing.prompts} prompts", timing))
    _say(f"\n{host.against(baseline)}\n")
    _say(isolated(few_rows.one_token, model, where.type, texts[0]))
    if not peers:
        return

    fastest = _sampling_peers(model, where.type, texts, ours)
    sampled = ours["sample", anytime.TOKENS]
    seconds, budgets = isolated(
        anytime.time_to_match, model, where.type, texts[: sampled.prompts], sampled.scores
    )
    _say(
        f"\nResponses as likely as K draws find at {anytime.TOKENS} tokens: {seconds:.1f} s a prompt, with budgets "
        f"{budgets}. That is {fastest[anytime.TOKENS] / seconds:.0f}× the fastest peer's sampling.\n"
    )
    _say(isolated(anytime.against_a_beam, model, where.type, texts[:BEAM_PROMPTS]) + "\n")
    _say(isolated(few_rows.trace_against_greedy, chat_model, where.type, [prompt.text for prompt in traced]))


def _sampling_peers(
    model: str, device: str, texts: Sequence[str], ours: Mapping[tuple[str, int], Timing]
) -> dict[int, float]:
    """Print each peer's time for K draws, and return the fastest one's seconds for a prompt, by new tokens."""
    names = ["generate"]
    if device != "mps":
        names.append("CTranslate2")
    if device == "cuda" and find_spec("vllm"):
        names.append("vLLM")
    _say(
        f"\nEach peer is timed on one batch for each of {TIMED_PROMPTS} prompts, and scaled up to K draws.\n"
    )
    _say(
        "| Peer | Tokens | Batch | Seconds a prompt | Speed-up of kdps | ms a draw, by batch |\n"
        + "|---" * 6
        + "|"
    )
    fastest: dict[int, float] = {}
    for length, count in PEER_PROMPTS.items():
        for name in names:
            peer = isolated(time_peer, name, model, device, texts[:count], length, K)
            seconds = peer.seconds_per_draw * K
            fastest[length] = min(seconds, fastest.get(length, seconds))
            gains = ", ".join(
                f"{method} {seconds * own.prompts / own.seconds:.1f}×"
                for (method, n), own in ours.items()
                if n == length
            )
            tried = ", ".join(f"{batch}: {1000 * each:.0f}" for batch, each in peer.tried.items())
            _say(f"| {name} | {length} | {peer.batch} | {seconds:.1f} | {gains} | {tried} |")
    return fastest


def _say(text: str) -> None:
    print(text, flush=True)


if __name__ == "__main__":
    typer.run(main)
