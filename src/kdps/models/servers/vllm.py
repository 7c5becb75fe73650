"""vLLM's OpenAI-compatible server, through `/v1/completions`."""

import uuid
from bisect import bisect_left
from typing import Any

from kdps.arrays import Ints
from kdps.models.interface import Sampler
from kdps.models.prefixes import Tokens
from kdps.models.servers.connection import Connection, RejectionError
from kdps.models.servers.interface import GREEDY, ModelCard, Table, as_logprob, best_first

# Whatever a request leaves out is filled in from the model's generation_config.json.
_NEUTRAL = {
    "min_p": 0,
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "min_tokens": 0,
    "max_tokens": 1,
    "ignore_eos": False,
    "add_special_tokens": False,
    "return_tokens_as_token_ids": True,  # As text, distinct tokens would collide.
}


class VllmServer:
    """The `Server` for vLLM. It doesn't tell the size of its `vocabulary`, which is taken from the tokenizer."""

    kind = "vLLM"
    requests = 64
    draws = 256
    weight_bytes: int | None = None
    raw_remedy = "Start vLLM with --logprobs-mode raw_logprobs and --max-logprobs 1000"

    def __init__(self, connection: Connection, card: ModelCard, vocabulary: int) -> None:
        self._connection, self._name = connection, card["id"]
        self.context = int(card["max_model_len"]) - 2  # To score a token, it is sent along and one is added.
        self.vocabulary = self._longest = vocabulary
        if self._refuses_table(vocabulary):  # No endpoint tells its --max-logprobs.
            self._longest = bisect_left(range(1, vocabulary), True, key=self._refuses_table)

    def spell(self, tokens: Tokens) -> str:
        return str(self._connection.post("/detokenize", {"model": self._name, "tokens": tokens})["prompt"])

    def table(self, tokens: Tokens, count: int, sampler: Sampler = GREEDY, *, cached: bool = True) -> Table:
        count = min(count, self._longest)
        salt = {} if cached else {"cache_salt": uuid.uuid4().hex}
        (found,) = self._complete(tokens, sampler, logprobs=count, **salt)
        entries = ((found or {}).get("top_logprobs") or [None])[0] or {}
        # The drawn token is appended whatever its rank, so it says nothing of those left out.
        return best_first(_table(entries), count)

    def tables(self, prompt: Tokens, response: Tokens, count: int) -> list[Table]:
        (found,) = self._complete(
            prompt + response[:-1], GREEDY, echo=True, logprobs=min(count, self._longest)
        )
        return [_table(found["top_logprobs"][len(prompt) + at]) for at in range(len(response))]

    def draw(
        self, tokens: Tokens, sampler: Sampler, uniforms: Ints, start: int
    ) -> list[tuple[int, float | None]]:
        seed = (int(uniforms[0]) << 24) + start  # Choice i uses seed + i, and K is under 2²⁴.
        count = min(self.draws, len(uniforms) - start)
        found = self._complete(tokens, sampler, n=count, seed=seed, logprobs=0)
        return [
            (_id(found[at]["tokens"][0]), as_logprob(found[at]["token_logprobs"][0])) for at in range(count)
        ]

    def score(self, tokens: Tokens, token: int) -> float:
        (found,) = self._complete((*tokens, token), GREEDY, echo=True, logprobs=0)
        return as_logprob(found["token_logprobs"][len(tokens)])

    def _refuses_table(self, count: int) -> bool:
        try:
            self._complete((0,), GREEDY, logprobs=count)
        except RejectionError:
            return True
        return False

    def _complete(self, tokens: Tokens, sampler: Sampler, **fields: object) -> list[Any]:
        """The log-probabilities of each choice."""
        sampling = {"temperature": sampler.temperature, "top_k": sampler.top_k or -1, "top_p": sampler.top_p}
        body = {"model": self._name, "prompt": tokens, **_NEUTRAL, **sampling, **fields}
        choices = self._connection.post("/v1/completions", body)["choices"]
        return [choice.get("logprobs") for choice in sorted(choices, key=lambda choice: choice["index"])]


def _table(entries: dict[str, float | None]) -> Table:
    return {_id(name): as_logprob(value) for name, value in entries.items()}


def _id(name: str) -> int:
    prefix, _, number = name.partition(":")
    if prefix != "token_id":
        raise ValueError(name)
    return int(number)
