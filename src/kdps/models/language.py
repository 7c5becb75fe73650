"""The part of an engine that every language model has, wherever it runs."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from transformers import GenerationConfig, PreTrainedConfig, PreTrainedTokenizerBase

from kdps.errors import KdpsError, Notify, PromptError
from kdps.grading.interface import Rule
from kdps.models.call_format import call_parser
from kdps.models.chat import decide_chat
from kdps.models.deployment import deployment
from kdps.models.prefixes import Tokens
from kdps.models.shipped_calls import ShippedCalls
from kdps.models.tokenization import Tokenization
from kdps.models.vocabulary import Vocabulary
from kdps.options.settings import CHAT_TOKENS, LINE_TOKENS, THINKING_TOKENS, Settings
from kdps.store.records import Prompt

SAMPLE = (
    "The river rises in the hills north of the town and reaches the sea after forty miles. In 1921 a bridge "
    "was built across it, and the ferry closed a year later."
)
SAMPLE_TOKENS = 30


class LanguageEngine:
    """A tokenizer under a run's settings, and the limits of its model, which knows `size` tokens.

    `configs` declare the stop tokens and the sampler, unless the entries of a `gguf` file do.
    """

    name: str
    labels: list[str] | None = None
    weight_bytes: int | None = None
    dequantised = False
    isolated = False

    def __init__(
        self,
        vocabulary: Vocabulary,
        settings: Settings,
        *,
        size: int,
        context: int,
        configs: Iterable[PreTrainedConfig | None],
        today: datetime,
        notify: Notify,
        gguf: Mapping[str, object] | None = None,
    ) -> None:
        self._tokenizer = tokenizer = vocabulary.tokenizer
        self.size = size
        self.context = context
        configs = list(filter(None, configs))
        generation: Mapping[str, object] = next(
            (each.to_dict() for each in configs if isinstance(each, GenerationConfig)), {}
        )
        settings, self.sampler, self._shipped = deployment(settings, generation, gguf or {})
        settings = settings.changed(chat=decide_chat(tokenizer, settings))
        self.tokenization = Tokenization(vocabulary, settings, today)
        if settings.whole_replies:
            may_think = self.tokenization.marks and not settings.thinking
            limit = THINKING_TOKENS if may_think else CHAT_TOKENS if settings.chat else LINE_TOKENS
            settings = settings.changed(max_new_tokens=min(limit, context))
        self.settings = settings
        self._notify = notify
        self._told_of: set[str] = set()
        self._are_calls_checked = False
        self._call_parser: ShippedCalls | None = None
        self.stop_tokens = self._stop_tokens(configs)
        if settings.generated_tokens > context:
            raise KdpsError(f"The model's context holds only {context:,} tokens. Lower --max-new-tokens.")
        for name in settings.chat_options:
            if name not in str(tokenizer.chat_template):
                notify(f"The chat template doesn't mention {name}, so that --chat-option may have no effect.")
        if settings.thinking == "off" and not self.tokenization.controls_thinking:
            notify(
                "This model shows no sign of thinking, so --thinking off only closes what a prompt leaves open."
            )

    def encode(self, prompt: Prompt, length: int) -> Tokens:
        """The prompt's tokens, if the model can take them with a response of that length."""
        tokens = self.tokenization.encode(prompt)
        for part in set(self.tokenization.lost_parts(prompt)) - self._told_of:
            self._told_of.add(part)
            self._notify(
                f"This chat template drops {part}, so the model never sees it. Put it in the prompt."
            )
        if len(tokens) + length - 1 > self.context:  # A response's last token is never an input.
            raise PromptError(
                f"The prompt's {len(tokens):,} tokens and {length:,} new ones don't fit "
                f"the model's context of {self.context:,}. Shorten it, or lower --max-new-tokens."
            )
        if max(tokens) >= self.size:
            raise PromptError(f"The model has no token {max(tokens)}. Check that the tokenizer is its own.")
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenization.decode(tokens)

    def reading_calls(self, rule: Rule, prompt: Prompt) -> Rule:
        if not (prompt.tools and rule.reads_calls):
            return rule
        if not self._are_calls_checked:
            self._call_parser = call_parser(
                self.name, self.tokenization, self.stop_tokens, rule, self._notify
            )
            self._are_calls_checked = True
        return self._call_parser.rule(rule, prompt.tools) if self._call_parser else rule

    def _stop_tokens(self, configs: Sequence[PreTrainedConfig]) -> frozenset[int]:
        """Every token that anything declares, unless the generation config has a list of its own."""
        usual = set(self.tokenization.end_tokens())
        deployed = _declared_stops(each for each in configs if isinstance(each, GenerationConfig))
        others = _declared_stops(each for each in configs if not isinstance(each, GenerationConfig))
        if getattr(self.settings, "sampler", None) != "model" or not deployed or deployed == others:
            return frozenset(usual | deployed | others)
        if usual and usual.isdisjoint(deployed):
            self._notify(
                f"The model's generation_config.json doesn't stop at {self.decode([min(usual)])}, so replies run on "
                "past it. --sampler raw ends them there."
            )
        return frozenset(deployed)


def sample_text(tokenizer: PreTrainedTokenizerBase, size: int, context: int) -> Tokens:
    """Ordinary text to check a model on, which knows `size` tokens."""
    tokens = [t for t in tokenizer.encode(SAMPLE) if t < size]
    if len(set(tokens)) < 3:  # A toy vocabulary.
        tokens = [(at * at + at // 2) % size for at in range(SAMPLE_TOKENS)]
    return tuple((tokens * SAMPLE_TOKENS)[: min(SAMPLE_TOKENS, context)])


def _declared_stops(configs: Iterable[PreTrainedConfig | None]) -> set[int]:
    stops: set[int] = set()
    for config in configs:
        declared = getattr(config, "eos_token_id", None)
        stops.update([declared] if isinstance(declared, int) else declared or ())
    return {token for token in stops if token >= 0}
