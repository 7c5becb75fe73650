"""Long prompts and long replies: the host's own cost, the share of the matrix rate, the peers, and memory."""

import json
import random
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from transformers import AutoModelForCausalLM, AutoTokenizer

import kdps
from benchmarks.drawing import Engine, drawing
from benchmarks.host import VOCABULARY, toy_model
from benchmarks.machine import describe, isolated, matrix_rate, peak_gigabytes, timed
from benchmarks.peers import ctranslate2_generator
from kdps.models.checkpoints.loading import quiet
from kdps.models.prefixes import Tokens, shared_length
from kdps.models.vocabulary import Vocabulary

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CPU = torch.device("cpu")
CITIES = ("Lima", "Oslo", "Cairo", "Hanoi", "Quito", "Perth", "Turin", "Accra")
DRAWS, LENGTH, SHARED = 32, 64, 2000
PEER_STEPS = 6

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
    rates = [matrix_rate(CPU) for _ in range(9)]
    done = engine.time([prompt], drawing(vocabulary.pieces, 64, 256))
    rates += (matrix_rate(CPU) for _ in range(9))
    rate = statistics.median(rates)
    print(f"{describe(CPU)}: {done.nodes / done.seconds:,.0f} nodes/s, in {done.passes} passes.")
    print(f"That is {done.flops / done.seconds / rate:.0%} of {rate / 1e9:,.0f} GFLOP/s.")


@app.command()
def peers(
    text: Annotated[Path, typer.Argument(help="Prose for the system message.")],
    gguf: Annotated[Path, typer.Argument(help="The model as a float32 GGUF file.")],
    llama_bench: str = "llama-batched-bench",
) -> None:
    """32 draws of 64 tokens for each of 8 prompts that share 2,000. A peer's first steps are scaled up to all."""
    engine, vocabulary = _engine()
    system = vocabulary.decode_alone(vocabulary.encode(text.read_text("utf-8"))[:SHARED])
    prompts = [_chat(vocabulary, system, f"Tell me a long story about {city}.") for city in CITIES]
    done = engine.time(prompts, drawing(vocabulary.pieces, DRAWS, LENGTH))
    print(f"{describe(CPU)}\nkdps: {done.seconds:.1f} s for {done.nodes:,} nodes", flush=True)
    for flash in "on", "off":
        seconds = _llama_seconds(llama_bench, gguf, prompts, flash)
        print(
            f"llama.cpp, flash attention {flash}: {seconds:.1f} s ({seconds / done.seconds:.1f}×)", flush=True
        )
    seconds = _ctranslate2_seconds(vocabulary, prompts)
    print(f"CTranslate2: {seconds:.1f} s ({seconds / done.seconds:.1f}×)")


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
        model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    return Engine(model), Vocabulary(AutoTokenizer.from_pretrained(MODEL))


def _chat(vocabulary: Vocabulary, system: str, request: str) -> Tokens:
    messages = [{"role": "system", "content": system}, {"role": "user", "content": request}]
    return tuple(
        vocabulary.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    )


def _llama_seconds(program: str, gguf: Path, prompts: list[Tokens], flash: str) -> float:
    """Its engine alone, which spares it sampling and HTTP. All draws share the prompt's cache, in float16."""
    threads, length = torch.get_num_threads(), len(prompts[0])
    flags = f"-t {threads} -tb {threads} -fa {flash} -c {length + DRAWS * PEER_STEPS + 64} --kv-unified -pps"
    case = f"-npp {length} -ntg {PEER_STEPS} -npl {DRAWS} --output-format jsonl"
    done = subprocess.run(
        [program, "-m", gguf, *flags.split(), *case.split()], capture_output=True, check=True
    )
    found = json.loads(
        next(line for line in (done.stdout + done.stderr).splitlines() if line.startswith(b"{"))
    )
    return float(found["t_pp"] + len(prompts) * found["t_tg"] * LENGTH / PEER_STEPS)


def _ctranslate2_seconds(vocabulary: Vocabulary, prompts: list[Tokens]) -> float:
    """What the prompts share is a static prompt, which it computes once."""
    with quiet(), tempfile.TemporaryDirectory() as folder:
        generator = ctranslate2_generator(MODEL, "cpu", folder)
    shared, tokens = shared_length(prompts), vocabulary.tokenizer.convert_ids_to_tokens(list(prompts[0]))

    def seconds(draws: int, length: int) -> float:
        options = {
            "max_length": length,
            "min_length": length,
            "sampling_topk": 0,
            "include_prompt_in_result": False,
        }
        return timed(
            lambda: generator.generate_batch(
                [tokens[shared:]] * draws, static_prompt=tokens[:shared], **options
            )
        )[0]

    reading, opening = seconds(1, 1), seconds(DRAWS, 1)
    step = (seconds(DRAWS, 1 + PEER_STEPS) - opening) / PEER_STEPS
    return reading + len(prompts) * (opening + (LENGTH - 1) * step)


if __name__ == "__main__":
    app()
