"""kdps in float32 beside its peers in their best precision, on the same threads, without model loading."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from transformers import AutoTokenizer

from benchmarks import anytime, few_rows, host
from benchmarks.counting import time_counting
from benchmarks.machine import describe, isolated
from benchmarks.peers import TOP_P, time_peer
from benchmarks.timing import HEADER, Timing, row, time_kdps
from kdps.models.devices import choose_device
from kdps.options.groups import Selection
from kdps.prompts.sources import read_prompts

K = 2500
# Method, tokens, prompts.
CASES = [("sample", 8, 8), ("exact", 8, 8), ("sample", 32, 2), ("exact", 4, 200)]
PEER_PROMPTS = {8: 8, 32: 2}  # By new tokens.
REQUESTS = 5  # Among which OpenVINO gets the draws of a prompt, so that each fits in a batch.
BEAM_PROMPTS = 20
TRACED_PROMPTS = 6


def main(
    prompts: Path,
    model: str = "HuggingFaceTB/SmolLM2-135M",
    device: str = "auto",
    peers: bool = True,
    openvino: Annotated[Path | None, typer.Option(help="The Python environment that has that peer.")] = None,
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

    fastest = _sampling_peers(model, where.type, texts, ours, openvino)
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
    model: str,
    device: str,
    texts: Sequence[str],
    ours: Mapping[tuple[str, int], Timing],
    openvino: Path | None,
) -> dict[int, float]:
    """Print each peer's time for K draws, and return the fastest one's seconds for a prompt, by new tokens."""
    names = ["generate", "vLLM"] if device == "cuda" and find_spec("vllm") else ["generate"]
    _say(
        "\nOpenVINO does the whole job. The others are scaled up from one batch of their best size for a prompt.\n"
    )
    _say("| Peer | Tokens | Seconds a prompt | Speed-up of kdps |\n" + "|---" * 4 + "|")
    fastest = {}
    for length, count in PEER_PROMPTS.items():
        chosen = texts[:count]
        times = {name: K * isolated(time_peer, name, model, device, chosen, length, K) for name in names}
        if openvino:
            times["OpenVINO"] = _openvino_seconds(openvino, model, chosen, length) / count
        for name, seconds in times.items():
            gains = ", ".join(
                f"{method} {seconds * own.prompts / own.seconds:.1f}×"
                for (method, n), own in ours.items()
                if n == length
            )
            _say(f"| {name} | {length} | {seconds:.1f} | {gains} |")
        fastest[length] = min(times.values())
    return fastest


def _openvino_seconds(environment: Path, model: str, texts: Sequence[str], length: int) -> float:
    tokenizer = AutoTokenizer.from_pretrained(model)
    prompts = [tokenizer.encode(text) for text in texts for _ in range(REQUESTS)]
    draws = [K // REQUESTS] * len(prompts)
    return time_counting(
        environment, model, prompts, draws, length, [tokenizer.eos_token_id], top_p=TOP_P
    ).seconds


def _say(text: str) -> None:
    print(text, flush=True)


if __name__ == "__main__":
    typer.run(main)
