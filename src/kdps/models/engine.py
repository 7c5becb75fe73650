"""What the questions need from a model, wherever it runs. `opening.check_model` opens one."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol, runtime_checkable

from kdps.errors import Notify
from kdps.grading.interface import Rule
from kdps.models.interface import Model, Sampler
from kdps.models.prefixes import Tokens
from kdps.models.scoring.interface import Scorer
from kdps.models.tokenization import Tokenization
from kdps.options.settings import Settings
from kdps.store.manifest import Fingerprint
from kdps.store.records import Prompt


class Engine(Protocol):
    """A model that is checked and ready for one run, with the way between its tokens and text."""

    name: str
    device: str
    server: str | None  # The kind of server that gives the scores, if one does.
    labels: list[str] | None  # A classifier's, which are its only responses.
    settings: Settings  # The run's, with whatever they left open decided.
    tolerance: float  # The most that rounding moves a gap, in nats.
    size: int  # How many tokens a response can choose from.
    context: int  # The most tokens that it reads.
    stop_tokens: frozenset[int]
    sampler: Sampler  # How the model draws when it is deployed.
    weight_bytes: int | None  # The weights' size in their GGUF file, or else in memory, if that is known.
    dequantised: bool  # Whether quantised weights run as plain ones.
    isolated: bool  # Whether each sequence runs alone, because its scores would depend on the batch.

    @property
    def model(self) -> Model:
        """The scores, for the search."""

    @property
    def tokenization(self) -> Tokenization:
        """The tokens of responses that are given as text. A classifier has none, and raises `KdpsError`."""

    @property
    def scorer(self) -> Scorer:
        """Whole responses in one pass, for `kdps diff`. A classifier has none, and raises `KdpsError`."""

    def encode(self, prompt: Prompt, length: int) -> Tokens:
        """The prompt's tokens. Raises `PromptError` if they don't fit with a response of that length."""

    def decode(self, tokens: Sequence[int]) -> str:
        """A response's text."""

    def reading_calls(self, rule: Rule, prompt: Prompt) -> Rule:
        """The rule, reading any tool calls as this model writes them. Raises `KdpsError` if they can't be read."""

    def fingerprint(self, *, weights: bool) -> Fingerprint:
        """What tells this model from another. Without `weights`, they are spared hashing."""


@runtime_checkable
class CheckedModel(Protocol):
    """A model that is loaded and checked, and so gives the engine for any run at little cost."""

    name: str

    def engine(self, settings: Settings, today: datetime, notify: Notify) -> Engine:
        """The engine for one run. `today` is the date that its chat template prints."""
