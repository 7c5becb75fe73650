"""A strict stand-in for vLLM's server, written from its protocol, over plain forward passes.

It refuses unknown fields, and has vLLM's traps: hostile defaults for whatever is left out, a capped table with the
drawn token appended, keys that are text unless ids are asked for, consecutive seeds for an input's choices, limits on
the temperature, a 400 for NaN, a 503 when its `queue` is full, and logits in the `dtype` of its output layer.
"""

import functools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import torch

from kdps.models.interface import Sampler
from toy import sampler_distribution

DEFAULTS = {
    "temperature": 0.3,
    "top_p": 0.5,
    "top_k": 2,
    "min_p": 0.4,
    "repetition_penalty": 1.3,
    "presence_penalty": 0.5,
    "frequency_penalty": 0.5,
    "max_tokens": 16,
    "min_tokens": 0,
    "n": 1,
    "seed": None,
    "logprobs": None,
    "echo": False,
    "ignore_eos": False,
    "add_special_tokens": True,
    "return_tokens_as_token_ids": False,
    "cache_salt": None,
    "logprob_token_ids": None,
    "stop": [],
    "stop_token_ids": [],
    "logit_bias": {},
    "watermarking": True,
}
PLAIN = {"min_p": 0, "repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}


class StandIn(ThreadingHTTPServer):
    """`trouble` may answer a request in its place, with a status, a body and headers."""

    request_queue_size = 256

    def __init__(
        self, model, tokenizer, *, max_logprobs=20, mode="raw_logprobs", key=None, names=("served",)
    ):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tokenizer, self.max_logprobs, self.mode, self.key, self.names = (
            tokenizer,
            max_logprobs,
            mode,
            key,
            names,
        )
        self.context = model.config.max_position_embeddings
        self.model, self.logprobs = model, functools.cache(self._logprobs)
        self.dtype, self.offset = torch.float32, 0.0  # The offset makes logits as large as a real model's.
        self.queue, self.knows_token_ids = None, True
        self.watermark = None  # Or "optional", or "forced".
        self.requests, self.under_way = [], 0
        self.url, self.seeds, self.trouble = f"http://127.0.0.1:{self.server_port}", [], lambda request: None
        self.lock, self.admission = threading.Lock(), threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def handle_error(self, *_):
        """A client that gives up is no error."""

    def answer(self, path, request, authorization):
        if self.key and authorization != f"Bearer {self.key}":
            return 401, {"error": f"Unauthorized: {authorization}"}
        if path == "/v1/models":
            cards = [
                {"id": n, "owned_by": "vllm", "root": n, "max_model_len": self.context} for n in self.names
            ]
            return 200, {"object": "list", "data": cards}
        if path not in ("/detokenize", "/v1/completions") or request["model"] not in self.names:
            return 404, {"detail": "Not Found"}
        if path == "/detokenize":
            return 200, {"prompt": self.tokenizer.decode(request["tokens"])}
        inputs = request["prompt"] if isinstance(request["prompt"][0], list) else [request["prompt"]]
        size = len(inputs) * request.get("n", 1)
        with self.admission:
            if self.queue and self.under_way + size > self.queue:
                return _error("The engine is currently busy and cannot accept new requests.", 503)
            self.under_way += size
        try:
            with self.lock:
                self.requests.append(request)
                return self.trouble(request) or self._complete(DEFAULTS | request, inputs)
        finally:
            with self.admission:
                self.under_way -= size

    def _logprobs(self, tokens):
        with torch.no_grad():
            logits = self.model(torch.tensor([tokens]), use_cache=False).logits[0, -1]
        return (logits + self.offset).to(self.dtype).double().log_softmax(0).numpy()

    def _complete(self, request, inputs):
        wrong = set(request) - {"model", "prompt", *DEFAULTS} | {
            k for k, v in PLAIN.items() if request[k] != v
        }
        if wrong or not (request["top_k"] == -1 or request["top_k"] > 0):
            return _error(f"Unexpected fields {wrong}")
        if max(map(len, inputs)) + request["max_tokens"] > self.context:
            return _error(f"This model's maximum context length is {self.context} tokens.")
        if request["temperature"] > 2:
            return _error(f"temperature must be in [0, 2], got {request['temperature']}.")
        if request["temperature"]:
            request["temperature"] = max(request["temperature"], 0.01)
        given = request["logprob_token_ids"] = request["logprob_token_ids"] if self.knows_token_ids else None
        if len(inputs) > 1024 or (given and (len(given) > 128 or request["logprobs"] is None)):
            return _error("Too many prompts or logprob_token_ids, or those without logprobs.")
        if (asked := request["logprobs"] or 0) > self.max_logprobs and not given:
            return _error(
                f"Requested sample logprobs of {asked}, which is greater than max allowed: {self.max_logprobs}"
            )
        if any(np.isnan(self.logprobs(tuple(prompt))).any() for prompt in inputs):
            return _error("Out of range float values are not JSON compliant: nan")
        found = [self._choice(request, tuple(prompt), at) for prompt in inputs for at in range(request["n"])]
        return 200, {"choices": [{"index": at, "logprobs": each} for at, each in enumerate(found)][::-1]}

    def _choice(self, request, prompt, index):
        seed = None if request["seed"] is None else request["seed"] + index
        if request["temperature"]:
            self.seeds.append((prompt, seed))
        is_marked = self.watermark == "forced" or (self.watermark and request["watermarking"])
        random, written, whole = np.random.default_rng(0 if is_marked else seed), [], {}
        stop_tokens = [
            *request["stop_token_ids"],
            *[self.model.config.eos_token_id] * (not request["ignore_eos"]),
        ]
        for _ in range(request["max_tokens"]):
            token, found = self._next(request, (*prompt, *written), random)
            written.append(token)
            whole = found and {name: whole.get(name, []) + each for name, each in found.items()}
            if token in stop_tokens or any(
                stop in self.tokenizer.decode(written) for stop in request["stop"]
            ):
                break
        return whole

    def _next(self, request, prompt, random):
        scores = self.logprobs(prompt)
        token = int(np.argsort(-scores)[0])
        if request["temperature"]:
            top_k = None if request["top_k"] == -1 else request["top_k"]
            biased = scores.copy()
            biased[list(map(int, request["logit_bias"]))] += list(request["logit_bias"].values())
            biased -= np.logaddexp.reduce(biased)
            chances = sampler_distribution(biased, Sampler(request["temperature"], top_k, request["top_p"]))
            token = int(random.choice(len(chances), p=chances))
            if self.mode == "processed_logprobs":
                scores = np.log(chances, out=np.full_like(chances, -np.inf), where=chances > 0)
        if request["logprobs"] is None or self.mode is None:
            return token, None
        scores = scores + {"raw_logits": 7, "low_logits": -30}.get(self.mode, 0)

        def name(token):
            return (
                f"token_id:{token}"
                if request["return_tokens_as_token_ids"]
                else self.tokenizer.decode([token])
            )

        def table_of(scores, token):
            listed = [token, *(request["logprob_token_ids"] or np.argsort(-scores)[: request["logprobs"]])]
            return {name(t): max(scores[t], -9999.0) for t in listed}

        table = table_of(scores, token)
        given = prompt if request["echo"] else ()
        echoed = [self.logprobs(prompt[:at])[t] if at else None for at, t in enumerate(given)]
        echoed_tables = [
            table_of(self.logprobs(prompt[:at]), t) if at else None for at, t in enumerate(given)
        ]
        return token, {
            "tokens": [*map(name, given), name(token)],
            "token_logprobs": [*echoed, scores[token]],
            "top_logprobs": [*echoed_tables, table],
        }


def _error(message, status=400):
    return status, {"error": {"message": message, "code": status}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        status, body, *headers = self.server.answer(self.path, request, self.headers.get("Authorization"))
        if status is None:  # Hang up.
            return
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
