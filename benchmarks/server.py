"""Nodes a second against a vLLM server that costs next to nothing, which is the ceiling that the client sets.

The client uses only the public functions, so that it also runs on another release.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.host import VOCABULARY, toy_model

CASES: dict[str, dict[str, Any]] = {
    "exact": {"max_new_tokens": 6, "budget": 150},
    "choices": {"choices": "w1 w2,w3 w4,w5 w6,w7 w8"},
    "sample": {"max_new_tokens": 4, "method": "sample", "k": 100},
}
PROMPTS = {"exact": 60, "choices": 200, "sample": 20}
REPEATS = 3


@cache
def _logprobs(last: int) -> dict[int, float]:
    """The table after a token, the best first."""
    logits = np.random.default_rng(last).normal(0, 3, VOCABULARY)
    scores = logits - np.logaddexp.reduce(logits)
    return {token: scores.item(token) for token in np.argsort(-scores).tolist()}


@cache
def _listed(last: int, token: int, others: tuple[int, ...] | int, echoed: int = 0) -> str:
    """One choice's log-probabilities as JSON, for `token` and these `others`, or that many of the best."""
    table = _logprobs(last)
    tokens = [token, *(others if isinstance(others, tuple) else list(table)[:others])]
    entries = {f"token_id:{each}": table[each] for each in tokens}
    scores = [table[token]] * (echoed + 1)
    return json.dumps({"tokens": [f"token_id:{token}"], "token_logprobs": scores, "top_logprobs": [entries]})


def _choices(request: dict[str, Any]) -> list[str]:
    inputs = request["prompt"] if isinstance(request["prompt"][0], list) else [request["prompt"]]
    if request.get("echo"):
        return [_listed(each[-2], each[-1], 0, len(each)) for each in inputs]
    if "seed" in request:
        table = _logprobs(last := inputs[0][-1])
        drawn = random.Random(request["seed"]).choices(
            list(table), np.exp([*table.values()]).tolist(), k=request["n"]
        )
        return [_listed(last, token, 0) for token in drawn]
    others = tuple(request.get("logprob_token_ids", ())) or request["logprobs"]
    return [_listed(each[-1], next(iter(_logprobs(each[-1]))), others) for each in inputs]


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def do_GET(self) -> None:
        self._send(200, json.dumps({"data": [{"id": "free", "owned_by": "vllm", "max_model_len": 999}]}))

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/completions":
            self._send(404, "{}")
        elif request["logprobs"] > 20:  # vLLM's default limit.
            self._send(400, "{}")
        else:
            choices = (f'{{"index":{at},"logprobs":{each}}}' for at, each in enumerate(_choices(request)))
            self._send(200, f'{{"choices":[{",".join(choices)}]}}')

    def _send(self, status: int, body: str) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


def nodes_a_second(url: str) -> dict[str, float]:
    import kdps

    opened, chance = kdps.open("free", tokenizer=toy_model()[1], server=url), random.Random(0)
    kdps.measure(["w1"], opened, max_new_tokens=1, progress=False)  # The first call imports the rest.
    rates = {}
    for name, options in CASES.items():
        prompts = [
            " ".join(f"w{chance.randrange(VOCABULARY)}" for _ in range(12)) for _ in range(PROMPTS[name])
        ]
        start = time.perf_counter()
        run = kdps.measure(prompts, opened, progress=False, **options)
        seconds = time.perf_counter() - start
        rates[name] = sum(record["nodes"] for record in run) / seconds
    return rates


def _rates_of(root: Path, url: str) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.server", "--client", url]
    environment = os.environ | {"PYTHONPATH": str(root / "src")}
    return dict(json.loads(subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--baseline", type=Path, help="Another checkout of kdps to time, in turns with this one."
    )
    parser.add_argument("--client", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.client:
        print(json.dumps(nodes_a_second(arguments.client)))
        return
    server = _Server(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    roots = [Path(__file__).parents[1], *filter(None, [arguments.baseline])]
    rounds = [
        [_rates_of(root, f"http://127.0.0.1:{server.server_port}") for root in roots] for _ in range(REPEATS)
    ]
    for name in CASES:
        ours, *others = (statistics.median(each[at][name] for each in rounds) for at in range(len(roots)))
        print(f"{name}: {ours:,.0f} nodes/s", *(f"against {old:,.0f} ({ours / old:.1f}×)" for old in others))


if __name__ == "__main__":
    main()
