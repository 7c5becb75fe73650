"""Long prompts and long replies: the host's own cost, the share of the matrix rate, the best peer, and memory."""

import random
import statistics
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from transformers import AutoModelForCausalLM, AutoTokenizer

import kdps
from benchmarks.counting import time_counting
from benchmarks.drawing import Engine, drawing
from benchmarks.host import VOCABULARY, toy_model
from benchmarks.machine import best_dtype, describe, isolated, matrix_rate, peak_gigabytes, timed
from kdps.models.checkpoints.loading import quiet
from kdps.models.narrow import keep_narrow
from kdps.models.prefixes import Tokens
from kdps.models.vocabulary import Vocabulary

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CPU = torch.device("cpu")
DTYPE = best_dtype(CPU)
CITIES = ("Lima", "Oslo", "Cairo", "Hanoi", "Quito", "Perth", "Turin", "Accra")
DRAWS, LENGTH, SHARED = 32, 64, 2000

app = typer.Typer(add_completion=False)


@app.command()
def host() -> None:
    """Nodes a second over whole calls, the reading of the prompts included, on a model that costs next to nothing."""
    print(describe(CPU))
    opened = _toy()
    kdps.measure(["w1"], opened, max_new_tokens=1, progress=False)  # The first call imports the rest.

    def rate(function: Any, length: int, **options: Any) -> float:
        prompts = _toy_prompts(4, length)
        runs = [timed(lambda: function(prompts, opened, progress=False, **options)) for _ in range(3)]
        return statistics.median(float(run.summary["nodes"]) / seconds for seconds, run in runs)

    rates = {length: rate(kdps.measure, length, max_new_tokens=12) for length in (20, 1000, 4000, 8000)}
    for length, each in rates.items():
        print(f"Exact, after {length:,} tokens: {each:,.0f} nodes/s. A node costs {rates[20] / each:.1f}×.")
    for length in 32, 256, 1024:
        each = rate(kdps.answers, 20, max_new_tokens=length, answer="contains:never", mean_width=0.1)
        print(f"Draws of {length:,} tokens: {each:,.0f} nodes/s")


@app.command()
def share(threads: int = torch.get_num_threads()) -> None:
    """64 draws of 256 tokens for one prompt."""
    torch.set_num_threads(threads)
    engine, vocabulary = _engine()
    prompt = _chat(vocabulary, "You are helpful.", "Tell me a long story.")
    rates = [matrix_rate(CPU, DTYPE) for _ in range(9)]
    done = engine.time([prompt], drawing(vocabulary.pieces, 64, 256))
    rates += (matrix_rate(CPU, DTYPE) for _ in range(9))
    rate = statistics.median(rates)
    print(f"{describe(CPU)}: {done.nodes / done.seconds:,.0f} nodes/s, in {done.passes} passes.")
    print(f"That is {done.flops / done.seconds / rate:.0%} of {rate / 1e9:,.0f} GFLOP/s.")


@app.command()
def peers(
    text: Annotated[Path, typer.Argument(help="Prose for the system message.")],
    openvino: Annotated[Path, typer.Argument(help="The Python environment that has the peer.")],
) -> None:
    """32 draws of 64 tokens for each of 8 prompts that share 2,000."""
    engine, vocabulary = _engine()
    system = vocabulary.decode_alone(vocabulary.encode(text.read_text("utf-8"))[:SHARED])
    prompts = [_chat(vocabulary, system, f"Tell me a long story about {city}.") for city in CITIES]
    done = engine.time(prompts, drawing(vocabulary.pieces, DRAWS, LENGTH))
    print(f"{describe(CPU)}\nkdps: {done.seconds:.1f} s for {done.nodes:,} nodes", flush=True)
    peer = time_counting(openvino, MODEL, prompts, [DRAWS] * len(prompts), LENGTH, ())
    print(f"OpenVINO: {peer.seconds:.1f} s for {peer.tokens:,} tokens ({peer.seconds / done.seconds:.1f}×)")


@app.command()
def memory() -> None:
    """The peak beyond that of a short prompt, on the toy model."""
    for question in "flip", "answers":
        least, *peaks = (isolated(_peak, question, length) for length in (20, 1000, 3000, 10_000))
        print(
            question,
            ", ".join(f"{(each - least) * 1000:,.0f} MB" for each in peaks),
            "at 1,000, 3,000 and 10,000",
        )


def _peak(question: str, length: int) -> float:
    options: dict[str, Any] = {"max_tries": 32, "edits": "drop"} if question == "flip" else {}
    getattr(kdps, question)(_toy_prompts(1, length), _toy(), max_new_tokens=4, progress=False, **options)
    return peak_gigabytes()


def _toy() -> Any:
    model, tokenizer = toy_model()
    model.config.max_position_embeddings = 16_384
    return kdps.open(model, tokenizer=tokenizer)


def _toy_prompts(count: int, length: int) -> list[str]:
    chance = random.Random(0)
    return [" ".join(f"w{chance.randrange(VOCABULARY)}" for _ in range(length)) for _ in range(count)]


def _engine() -> tuple[Engine, Vocabulary]:
    with quiet():
        model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    keep_narrow(model)
    return Engine(model, rounds=torch.bfloat16 == DTYPE), Vocabulary(AutoTokenizer.from_pretrained(MODEL))


def _chat(vocabulary: Vocabulary, system: str, request: str) -> Tokens:
    messages = [{"role": "system", "content": system}, {"role": "user", "content": request}]
    return tuple(
        vocabulary.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    )


if __name__ == "__main__":
    app()
