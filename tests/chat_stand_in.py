"""A strict stand-in for an OpenAI-compatible chat endpoint, whose replies have known probabilities.

A prompt lists them, as in "Paris 0.7, Lyon 0.3". Any other gets a random number. Like OpenAI's, it refuses unknown
fields. Its attributes give it the faults of real endpoints.
"""

import json
import math
import random
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FIELDS = {
    "model",
    "messages",
    "tools",
    "max_tokens",
    "temperature",
    "top_p",
    "seed",
    "n",
    "stop",
    "logprobs",
    "top_logprobs",
}
IS_CHECK = "Invent a strange"


def listed_odds(request):
    pairs = re.findall(r"([^\s,]+) (0\.\d+|1)\b", request["messages"][-1]["content"])
    return {text: float(p) for text, p in pairs}


class ChatStandIn(ThreadingHTTPServer):
    """`trouble` may answer a request in its place. `odds` gives a request's replies, and `shape` a reply's choice.

    `served` gives the model that answers to a name, if any, and `tokens` counts a request's prompt.
    """

    request_queue_size, daemon_threads = 256, True

    def __init__(self, **faults):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.api = f"http://127.0.0.1:{self.server_port}", "/v1"
        self.owner, self.key, self.fields, self.ignored = "someone", None, set(FIELDS), set()
        self.listed, self.served = ["served"], lambda name: name if name == "served" else None
        self.tokens = lambda request: 10 + 5 * len(request.get("tools", ()))
        self.most_n, self.copies_n, self.fixed_seed, self.watermark = 128, False, False, False
        self.odds, self.trouble = listed_odds, lambda request: None
        self.shape = lambda text, request: {"message": {"content": text}, "finish_reason": "stop"}
        self.requests, self.replies, self.lock = [], 0, threading.Lock()
        vars(self).update(faults)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def handle_error(self, *_):
        """A client that gives up is no error."""

    @property
    def asked(self):
        """The requests for the user's own prompts."""
        return [each for each in self.requests if IS_CHECK not in each["messages"][-1]["content"]]

    def answer(self, path, request, authorization):
        if self.key and authorization != f"Bearer {self.key}":
            return error(f"Incorrect key: {authorization}", 401)
        if path == f"{self.api}/models":
            cards = [{"id": name, "owned_by": self.owner} for name in self.listed or ()]
            return (200, {"data": cards}) if self.listed else error("Missing scopes: api.model.read", 403)
        if path != f"{self.api}/chat/completions" or self.served(request["model"]) is None:
            return error("Not found", 404)
        with self.lock:
            self.requests.append(request)
        return self.trouble(request) or self._complete(
            {k: v for k, v in request.items() if k not in self.ignored}
        )

    def _complete(self, request):
        if request.keys() - self.fields:
            return error(f"Unrecognized request argument: {min(request.keys() - self.fields)}")
        if request.get("n", 1) > self.most_n:
            return error("n is too large")
        calls = (call for turn in request["messages"] for call in turn.get("tool_calls", ()))
        if not all(isinstance(call["function"]["arguments"], str) for call in calls):
            return error("arguments must be a string")
        choices = [{"index": at, **self._choice(request, at)} for at in range(request.get("n", 1))]
        with self.lock:
            self.replies += len(choices)
        usage = {
            "prompt_tokens": self.tokens(request),
            "completion_tokens": 2 * len(choices),
        }
        return 200, {"model": self.served(request["model"]), "choices": choices, "usage": usage}

    def _choice(self, request, index):
        seed = request.get("seed", random.getrandbits(60)) + index * (not self.copies_n)
        is_fixed = self.fixed_seed or (self.watermark and request.get("watermarking", True))
        is_greedy = request.get("temperature") == 0 or request.get("top_k") == 1
        source = random.Random(json.dumps(request["messages"]) if is_fixed or is_greedy else seed)
        odds = self.odds(request) or {str(source.random()): 1.0}
        (text,) = [max(odds, key=odds.get)] if is_greedy else source.choices(list(odds), list(odds.values()))
        choice = self.shape(text, request)
        if request.get("logprobs"):
            likeliest = sorted(odds, key=odds.get, reverse=True)[: request["top_logprobs"]]
            table = [{"token": each, "logprob": math.log(odds[each])} for each in likeliest]
            choice["logprobs"] = {"content": [{"token": text, "top_logprobs": table}]}
        return choice


def error(message, status=400, **more):
    return status, {"error": {"message": message, **more}}


def is_check(request):
    return IS_CHECK in request["messages"][-1]["content"]


def choice(reason="stop", **message):
    return {"message": message, "finish_reason": reason}


class _Handler(BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1

    def do_GET(self):
        request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        self.server.last_path, self.server.last_headers = self.path, self.headers
        path = self.path.partition("?")[0]
        status, body, *headers = self.server.answer(path, request, self.headers.get("Authorization"))
        if status is None:  # Hang up.
            self.close_connection = True
            return
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for header in *headers, ("Content-Length", len(data)):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass
