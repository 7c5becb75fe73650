"""llama.cpp's `llama-server`, through its own `/completion`."""

import json
import math
from collections.abc import Sequence
from typing import Any

from kdps.arrays import Ints
from kdps.errors import KdpsError
from kdps.models.interface import Onward, Sampler
from kdps.models.prefixes import Tokens
from kdps.models.servers.connection import Connection, RejectionError
from kdps.models.servers.interface import GREEDY, ModelCard, Table, as_logprob, best_first

# Whatever a request leaves out is filled in from the server's flags, which by default truncate and reshape.
_NEUTRAL = {
    "typical_p": 1,
    "top_n_sigma": -1,
    "min_keep": 0,
    "dynatemp_range": 0,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "dry_multiplier": 0,
    "xtc_probability": 0,
    "mirostat": 0,
    "grammar": "",
    "logit_bias": [],
    "ignore_eos": False,
    "stop": [],
    "post_sampling_probs": False,
    "backend_sampling": False,
    "cache_prompt": True,
    "return_tokens": True,
    "n_predict": 1,
}

# The server parses its own output, and answers 500 to a byte that ends a character. This parser reads nothing.
_NO_PARSER = json.dumps({"parsers": [{"type": "epsilon"}], "rules": {}, "root": 0})


class LlamaServer:
    """The `Server` for llama-server. `letter` is any token that is a whole character."""

    kind = "llama.cpp"
    inputs = 1
    draws = 1
    given = 0
    temperatures = (0.0, math.inf)
    rounding_remedy = "Serve a file whose output layer has 32 bits"
    raw_remedy = "Upgrade llama-server, and start it without a draft model"

    def __init__(self, connection: Connection, card: ModelCard, letter: int) -> None:
        self._connection = connection
        self._name = card["id"]
        self._letter = letter
        properties = self._properties()
        if "meta" not in card:  # A router lists that only for a model that is loaded.
            card = next(each for each in connection.get("/v1/models")["data"] if each["id"] == self._name)
        self.context = int(properties["default_generation_settings"]["n_ctx"]) - 1
        self.in_flight = int(properties["total_slots"])
        self.vocabulary = int(card["meta"]["n_vocab"])
        self.weight_bytes = card["meta"].get("size")

    def spell(self, tokens: Tokens) -> str:
        return str(self._connection.post("/detokenize", {"model": self._name, "tokens": tokens})["content"])

    def tables(
        self, inputs: Sequence[Tokens], count: int, sampler: Sampler = GREEDY, *, cached: bool = True
    ) -> list[Table]:
        return [self._table(tokens, count, sampler, cached=cached) for tokens in inputs]

    def along(self, prompt: Tokens, response: Tokens, count: int) -> list[Table]:
        """The prompt from scratch, and then a token at a time, which runs the kernels that generate."""
        return [self._table(prompt + response[:at], count, cached=at > 0) for at in range(len(response))]

    def draw(
        self, tokens: Tokens, sampler: Sampler, uniforms: Ints, part: range
    ) -> list[tuple[int, float | None]]:
        return [(drawn[0], None) for drawn in self.draw_onward(tokens, sampler, Onward(1), uniforms, part)]

    def draw_onward(
        self, tokens: Tokens, sampler: Sampler, onward: Onward, uniforms: Ints, part: range
    ) -> list[Tokens]:
        fields = {
            "n_predict": onward.length,
            "stop": onward.stops,
            "logit_bias": [[token, False] for token in onward.barred],
            "n_probs": 0,
            "chat_parser": _NO_PARSER,
        }
        if not sampler.penalties.window:
            fields["repeat_last_n"] = len(tokens) + onward.length
        seeds = (int(uniforms[at]) % (2**32 - 1) for at in part)  # The highest seed stands for a random one.
        return [tuple(self._complete(tokens, sampler, seed=seed, **fields)["tokens"]) for seed in seeds]

    def scores(self, inputs: Sequence[Tokens], tokens: Sequence[int]) -> list[Table]:
        return [{token: self._score(before, token) for token in tokens} for before in inputs]

    def _score(self, before: Tokens, token: int) -> float:
        """One token's log-probability, from a long table, since the server scores no given text."""
        found = self._table(before, 4096).get(token)
        return self._table(before, self.vocabulary)[token] if found is None else found

    def _table(self, tokens: Tokens, count: int, sampler: Sampler = GREEDY, *, cached: bool = True) -> Table:
        # A token that leaves half a character would come without a table, so another is forced.
        forced = [[self._letter, 1e4]]
        count = min(count, self.vocabulary)
        reply = self._complete(tokens, sampler, n_probs=count, logit_bias=forced, cache_prompt=cached)
        steps = reply.get("completion_probabilities") or [{}]
        return best_first(
            {e["id"]: as_logprob(e["logprob"]) for e in steps[0].get("top_logprobs", ())}, count
        )

    def _properties(self) -> Any:
        """The model's properties. A router loads it for this request, unless it was told not to."""
        try:
            return self._connection.get("/props", model=self._name)
        except RejectionError as error:
            raise KdpsError(
                f"{self._connection.url} can't serve {self._name} ({error.reason}). "
                "Load that model, or start the router without --no-models-autoload."
            ) from None

    def _complete(self, tokens: Tokens, sampler: Sampler, **fields: object) -> Any:
        cuts = ["top_k", "top_p", "min_p"]
        sampling = {
            "samplers": [
                "penalties",
                *([*cuts, "temperature"] if sampler.temperature_last else ["temperature", *cuts]),
            ],
            "temperature": sampler.temperature,
            "top_k": sampler.top_k or 0,
            "top_p": sampler.top_p,
            "min_p": sampler.min_p,
            "repeat_penalty": sampler.penalties.repetition,
            "repeat_last_n": sampler.penalties.window or len(tokens),
        }
        body = {"model": self._name, "prompt": tokens, **_NEUTRAL, **sampling, **fields}
        return self._connection.post("/completion", body)
