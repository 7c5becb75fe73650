"""What kdps asks of a chat endpoint, and how fast it can ask, against a stand-in that costs next to nothing.

python -m benchmarks.endpoint
"""

import asyncio
import json
import multiprocessing
import random
import resource
import socket
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

import kdps

SEEDS = 5
# Each prompt's chance of a right reply is drawn from a beta distribution with these two parameters.
SPREADS = {"all near 50%": (500, 500), "spread evenly": (1, 1), "mostly sure": (0.2, 0.1)}
LOADS = [(300, None), (3_000, 0.01), (3_000, 0.004)]  # Prompts, and the width of their mean.


class Outcome(NamedTuple):
    replies: int
    width: float
    seconds: float
    peak_bytes: int


def _response(request: dict[str, Any]) -> dict[str, Any]:
    """A prompt begins with its chance of a right reply. The model called "single" ignores `n`."""
    first_word, source = request["messages"][0]["content"].split()[0], random.Random(request["seed"])
    chance = float(first_word) if first_word[0].isdigit() else 0.0
    texts = (
        f"It is {'Paris' if source.random() < chance else 'Lyon'}, as page {source.randrange(10**6)} says."
        for _ in range(1 if request["model"] == "single" else request.get("n", 1))
    )
    choices = [{"message": {"content": text}, "finish_reason": "stop"} for text in texts]
    return {"choices": choices, "usage": {"prompt_tokens": 20, "completion_tokens": 10 * len(choices)}}


async def _serve_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while await reader.readline():
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = int((head.partition(b"content-length:")[2].split() or [b"0"])[0])
        answer = _response(json.loads(await reader.readexactly(length))) if length else {"data": []}
        body = json.dumps(answer).encode()
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


def _serve(listener: socket.socket) -> None:
    async def forever() -> None:
        await (await asyncio.start_server(_serve_connection, sock=listener)).serve_forever()

    asyncio.run(forever())


def measured(url: str, model: str, chances: list[float], width: float | None, seed: int = 0) -> Outcome:
    rows = [
        {"prompt": f"{chance:.4f} is for question {at}", "city": "Paris"} for at, chance in enumerate(chances)
    ]
    kdps.answers(rows[:1], model, server=url, target="city", progress=False)  # It imports what is needed.
    started = time.perf_counter()
    run = kdps.answers(rows, model, server=url, target="city", mean_width=width, seed=seed, progress=False)
    seconds, summary = time.perf_counter() - started, run.summary
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return Outcome(summary["draws"], summary["accuracy_high"] - summary["accuracy_low"], seconds, peak)


def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    multiprocessing.Process(target=_serve, args=[listener], daemon=True).start()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name, shape in SPREADS.items():
            sets = (np.random.default_rng(seed).beta(*shape, 300).tolist() for seed in range(SEEDS))
            found = [
                fresh.submit(measured, url, "several", each, None, at).result()
                for at, each in enumerate(sets)
            ]
            print(
                f"300 prompts, {name}: {fmean(each.replies for each in found) / 300:.1f} replies for each, "
                f"widest interval {max(each.width for each in found):.3f}"
            )
        for model in "several", "single":
            for prompts, width in LOADS:
                outcome = fresh.submit(measured, url, model, [0.5] * prompts, width).result()
                print(
                    f"{model}, {prompts:,} prompts, {outcome.replies:,} replies: "
                    f"{outcome.replies / outcome.seconds:,.0f} a second, {outcome.peak_bytes / 1e6:.0f} MB"
                )


if __name__ == "__main__":
    main()
