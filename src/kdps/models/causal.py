"""A causal language model, ready for a run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from kdps.errors import KdpsError, PromptError
from kdps.models.checks import context_length, examine, tolerance
from kdps.models.fingerprint import fingerprint
from kdps.models.interface import Tokens
from kdps.models.local import LocalModel
from kdps.models.network import Network
from kdps.models.sizing import choose_sizes
from kdps.models.text import Text, decide_chat
from kdps.store.records import Prompt
from kdps.store.settings import Runtime, Settings

SAMPLE = (
    "The river rises in the hills north of the town and reaches the sea after forty miles. In 1921 a bridge "
    "was built across it, and the ferry closed a year later."
)
SAMPLE_TOKENS = 30


class CausalEngine:
    """A model with its tokenizer, checked and sized."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        settings: Settings,
        runtime: Runtime,
        *,
        today: datetime,
        notify: Callable[[str], None],
    ) -> None:
        self._notify = notify
        self._tokenizer = tokenizer
        self._network = network = Network(model)
        self._vocabulary: int = model.get_input_embeddings().weight.shape[0]
        self._context = context_length(network.config)
        self.settings = replace(settings, chat=decide_chat(tokenizer, settings))
        self._findings = examine(network, self._sample())
        self.text = Text(self._tokenizer, self.settings, today)
        self.stop_tokens = frozenset(self.text.end_tokens()) | _declared_stops(model)
        self.tolerance = tolerance(self._findings.token_error, settings.compared_tokens)
        slots, batch_size = choose_sizes(network, self._findings.slot_bytes, runtime)
        self.model = LocalModel(network, reach=self._findings.reach, slots=slots, batch_size=batch_size)

        self._told_of_fallback = False
        if settings.max_new_tokens > self._context and not settings.response:
            raise KdpsError(
                f"The model's context holds only {self._context:,} tokens. Lower --max-new-tokens."
            )
        for name in settings.chat_options:
            if name not in str(self._tokenizer.chat_template):
                notify(f"The chat template doesn't mention {name}, so that --chat-option may have no effect.")

    def encode(self, prompt: Prompt, length: int) -> Tokens:
        """The prompt's tokens, if the model can take them with a response of that length."""
        tokens = self.text.encode(prompt)
        longest = len(tokens) + length - 1  # A response's last token is never an input.
        if longest > self._context:
            raise PromptError(
                f"The prompt's {len(tokens):,} tokens and {length:,} new ones don't fit "
                f"the model's context of {self._context:,}. Shorten it, or lower --max-new-tokens."
            )
        if max(tokens) >= self._vocabulary:
            raise PromptError(f"The model has no token {max(tokens)}. Check that the tokenizer is its own.")
        if longest > self.model.reach and not self._told_of_fallback:
            self._told_of_fallback = True
            reach, reason = self.model.reach, self._findings.reason
            if reach < self._findings.reach:
                reason = "the pool holds no more; raise --memory"
            where = f" past {reach:,} tokens" if self._findings.reach else ""
            self._notify(f"Using plain forward passes{where}, which are right but slower: {reason}.")
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        return self.text.decode(tokens)

    def fingerprint(self, *, weights: bool) -> dict[str, Any]:
        return fingerprint(
            self._network.model,
            self._tokenizer,
            self.stop_tokens,
            chat=bool(self.settings.chat),
            weights=weights,
        )

    def _sample(self) -> Tokens:
        tokens = [t for t in self._tokenizer.encode(SAMPLE) if t < self._vocabulary]
        if len(set(tokens)) < 3:  # A toy vocabulary.
            tokens = [(at * at + at // 2) % self._vocabulary for at in range(SAMPLE_TOKENS)]
        return tuple((tokens * SAMPLE_TOKENS)[: min(SAMPLE_TOKENS, self._context)])


def _declared_stops(model: Any) -> set[int]:
    stops: set[int] = set()
    for config in getattr(model, "generation_config", None), model.config.get_text_config(decoder=True):
        declared = getattr(config, "eos_token_id", None)
        stops.update([declared] if isinstance(declared, int) else declared or ())
    return {token for token in stops if token >= 0}
