"""vLLM's OpenAI-compatible server, through `/v1/completions`."""

import math
import uuid
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import Any

from kdps.arrays import Ints
from kdps.errors import KdpsError
from kdps.models.interface import Onward, Sampler
from kdps.models.prefixes import Tokens
from kdps.models.servers.connection import Connection, RejectionError
from kdps.models.servers.interface import GREEDY, ModelCard, Table, as_logprob, best_first

# Whatever a request leaves out is filled in from the model's generation_config.json.
_NEUTRAL = {
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "min_tokens": 0,
    "max_tokens": 1,
    "ignore_eos": False,
    "add_special_tokens": False,
    "return_tokens_as_token_ids": True,  # As text, distinct tokens would collide.
    "watermarking": False,  # With it, all requests share their random numbers.
}
MOST_GIVEN = 128
MOST_BIASED = 1000
_NAN_REASON = "Out of range float values"  # Its JSON encoder's, which it passes on with a 400.
_NAN_TABLE: Table = {0: math.nan, 1: math.nan}


class _NanError(Exception):
    """The model gave NaN logits for one of a request's inputs."""


class VllmServer:
    """The `Server` for vLLM. It doesn't tell the size of its `vocabulary`, which is taken from the tokenizer."""

    kind = "vLLM"
    in_flight = 1024
    inputs = 128
    draws = 256
    temperatures = (0.01, 2.0)  # It refuses a higher one, and silently raises a lower one.
    weight_bytes: int | None = None
    raw_remedy = "Start vLLM with --logprobs-mode raw_logprobs and --max-logprobs 1000"
    rounding_remedy = """Start vLLM with --hf-overrides '{"head_dtype": "float32"}'"""

    def __init__(self, connection: Connection, card: ModelCard, vocabulary: int) -> None:
        self._connection = connection
        self._name = card["id"]
        self.context = int(card["max_model_len"]) - 2  # To score a token, it is sent along and one is added.
        self.vocabulary = self._longest = vocabulary
        if self._refuses_table(vocabulary):  # No endpoint tells its --max-logprobs.
            self._longest = bisect_left(range(1, vocabulary), True, key=self._refuses_table)
        self.given = MOST_GIVEN if self._scores_given_tokens() else 0
        self._repeats_draws = self._finds_repeats()

    def spell(self, tokens: Tokens) -> str:
        return str(self._connection.post("/detokenize", {"model": self._name, "tokens": tokens})["prompt"])

    def tables(
        self, inputs: Sequence[Tokens], count: int, sampler: Sampler = GREEDY, *, cached: bool = True
    ) -> list[Table]:
        count = min(count, self._longest)
        salt = {} if cached else {"cache_salt": uuid.uuid4().hex}
        # The drawn token is appended whatever its rank, so it says nothing of those left out.
        return [best_first(table, count) for table in self._next(inputs, sampler, logprobs=count, **salt)]

    def along(self, prompt: Tokens, response: Tokens, count: int) -> list[Table]:
        try:
            (found,) = self._complete(
                [prompt + response[:-1]], GREEDY, echo=True, logprobs=min(count, self._longest)
            )
        except _NanError:
            return [_NAN_TABLE] * len(response)
        return [_table(found["top_logprobs"][len(prompt) + at]) for at in range(len(response))]

    def draw(
        self, tokens: Tokens, sampler: Sampler, uniforms: Ints, part: range
    ) -> list[tuple[int, float | None]]:
        try:
            found = self._drawn(tokens, sampler, uniforms, part)
        except _NanError:
            return [(0, math.nan)] * len(part)
        return [
            (_id(found[at]["tokens"][0]), as_logprob(found[at]["token_logprobs"][0]))
            for at in range(len(part))
        ]

    def draw_onward(
        self, tokens: Tokens, sampler: Sampler, onward: Onward, uniforms: Ints, part: range
    ) -> list[Tokens]:
        ending = {"max_tokens": onward.length, "stop": onward.stops, "stop_token_ids": onward.stop_tokens}
        bias = {"logit_bias": dict.fromkeys(onward.barred[:MOST_BIASED], -100)} if onward.barred else {}
        try:
            found = self._drawn(tokens, sampler, uniforms, part, **ending, **bias)
        except _NanError:
            return [()] * len(part)
        return [tuple(map(_id, found[at]["tokens"])) for at in range(len(part))]

    def scores(self, inputs: Sequence[Tokens], tokens: Sequence[int]) -> list[Table]:
        if not self.given:
            return [{token: self._echoed(before, token) for token in tokens} for before in inputs]
        tables = self._next(inputs, GREEDY, logprobs=1, logprob_token_ids=list(tokens))
        return [dict.fromkeys(tokens, math.nan) if table is _NAN_TABLE else table for table in tables]

    def _drawn(
        self, tokens: Tokens, sampler: Sampler, uniforms: Ints, part: range, **fields: object
    ) -> list[Any]:
        if self._repeats_draws:
            raise KdpsError(
                f"{self._connection.url} gives the same draws whatever the seed, as vLLM does where its watermark "
                "can't be turned off. Start it without --watermark-config."
            )
        seed = (int(uniforms[0]) << 24) + part.start  # Choice i uses seed + i, and K is under 2²⁴.
        return self._complete([tokens], sampler, n=len(part), seed=seed, logprobs=0, **fields)

    def _finds_repeats(self) -> bool:
        hot = Sampler(temperature=self.temperatures[1])
        try:
            drawn = [
                self._complete([(0,)], hot, n=1, seed=seed, logprobs=0, max_tokens=8, ignore_eos=True)
                for seed in range(3)
            ]
        except (_NanError, RejectionError):
            return False
        return drawn[0] != [None] and len({str(each[0]["tokens"]) for each in drawn}) == 1

    def _echoed(self, before: Tokens, token: int) -> float:
        """A token's log-probability as part of the prompt, which the server then reads anew."""
        try:
            (found,) = self._complete([(*before, token)], GREEDY, echo=True, logprobs=0)
        except _NanError:
            return math.nan
        return as_logprob(found["token_logprobs"][len(before)])

    def _refuses_table(self, count: int) -> bool:
        try:
            self._next([(0,)], GREEDY, logprobs=count)
        except RejectionError:
            return True
        return False

    def _scores_given_tokens(self) -> bool:
        """Whether it knows `logprob_token_ids`. An older one ignores that, and lists at most two tokens."""
        try:
            (table,) = self._next([(0,)], GREEDY, logprobs=1, logprob_token_ids=[0, 1, 2])
        except RejectionError:
            return False
        return table.keys() >= {0, 1, 2}

    def _next(self, inputs: Sequence[Tokens], sampler: Sampler, **fields: object) -> list[Table]:
        """What the server lists after each input. One NaN fails a whole request, so its halves are asked again."""
        try:
            found = self._complete(inputs, sampler, **fields)
        except _NanError:
            half = len(inputs) // 2
            if not half:
                return [_NAN_TABLE]
            return self._next(inputs[:half], sampler, **fields) + self._next(inputs[half:], sampler, **fields)
        return [
            _table(((found[at] or {}).get("top_logprobs") or [None])[0] or {}) for at in range(len(inputs))
        ]

    def _complete(self, inputs: Sequence[Tokens], sampler: Sampler, **fields: object) -> list[Any]:
        """The log-probabilities of each choice."""
        sampling = {
            "temperature": sampler.temperature,
            "top_k": sampler.top_k or -1,
            "top_p": sampler.top_p,
            "min_p": sampler.min_p,
            "repetition_penalty": sampler.penalties.repetition,
        }
        prompt = inputs if len(inputs) > 1 else inputs[0]
        body = {"model": self._name, "prompt": prompt, **_NEUTRAL, **sampling, **fields}
        try:
            choices = self._connection.post("/v1/completions", body)["choices"]
        except RejectionError as error:
            if _NAN_REASON in error.reason:
                raise _NanError from None
            raise
        return [choice.get("logprobs") for choice in sorted(choices, key=lambda choice: choice["index"])]


def _table(entries: dict[str, float | None]) -> Table:
    return {_id(name): as_logprob(value) for name, value in entries.items()}


@cache
def _id(name: str) -> int:
    prefix, _, number = name.partition(":")
    if prefix != "token_id":
        raise ValueError(name)
    return int(number)
