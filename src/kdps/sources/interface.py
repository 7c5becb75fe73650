"""What a question may ask of any source of replies."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from kdps.errors import PromptError
from kdps.grading.interface import Rule
from kdps.grading.reading import Graded
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens
from kdps.options.settings import Settings
from kdps.search.tasks import Stages
from kdps.sources.tally import Tally
from kdps.store.manifest import EndpointFacts
from kdps.store.records import Prompt
from kdps.store.replies import Reply

R_co = TypeVar("R_co", covariant=True)


class Spelling(NamedTuple):
    """The tokens of a text that was given, with its role, such as "choice"."""

    role: str
    tokens: Tokens


@dataclass(frozen=True)
class Plan(Generic[R_co]):
    """The work for one prompt. Only a source with a tree reads more than its `stages`."""

    stages: Callable[[OpenPrompt], Stages[R_co]]
    length: int = 1  # Of the longest response.
    reserve: int = 0  # Tokens of response that the model's cache must be able to hold throughout.
    tokens: Tokens | None = None  # The prompt's, if given responses have taken over its end.
    given: Sequence[Spelling] = ()


Planner: TypeAlias = Callable[["Source", Prompt], Plan[Any]]
"""It may raise `PromptError`. On Ray it is pickled, and called by a worker."""


class Work(NamedTuple):
    number: int
    prompt: Prompt
    planner: Planner


class Finished(NamedTuple):
    """What a prompt's plan returned, or else the `PromptError` that ended it."""

    number: int
    result: Any
    embedding: NDArray[np.float32] | None = None


Step: TypeAlias = tuple[int, list[Finished]]
"""How many nodes or replies have just been computed, and what that finished."""


class Sample(ABC):
    """One prompt's graded replies: those that its `tally` has proven, and independent `draws` from the open rest.

    Replies come from the store first. `nodes` counts the work that they took, whenever that was done.
    """

    max_length = 1  # The most nodes that one draw takes.
    was_interrupted = False  # Whether the budget ended draws that were under way.
    # If all its draws are there, and no more can be had: each one's share of the open mass.
    given_shares: Sequence[float] | None = None

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.draws: list[Graded] = []

    @property
    def nodes(self) -> int:
        return len(self.draws)

    @property
    @abstractmethod
    def affordable(self) -> int:
        """How many more draws the budget should finish."""

    @abstractmethod
    def draw(self, total: int) -> Stages[None]:
        """Draw until there are that many, or no more can be had."""


class Source(ABC):
    """Gives replies under one run's `settings`, and runs the plans that ask for them."""

    settings: Settings
    most_draws = math.inf  # That it has for a prompt.

    @abstractmethod
    def described(self) -> dict[str, Any]:
        """The fields of a `Manifest` that are about the source."""

    @abstractmethod
    def run(self, work: Iterable[Work]) -> Generator[Step, None, None]:
        """Run many prompts' plans side by side."""

    @abstractmethod
    def sample(
        self, prompt: Prompt, opened: OpenPrompt, rule: Rule, seed: int, budget: int
    ) -> Stages[Sample]:
        """The prompt's sampled replies, for up to `budget` nodes. Without a tree, a reply is one node."""

    def greedy(self, prompt: Prompt, rule: Rule, times: int = 1) -> Stages[list[Graded]]:
        """The greedy reply or what stands for it, asked that many times. With a tree, a question decodes by itself."""
        raise NotImplementedError

    def as_delivered(self, rule: Rule, prompt: Prompt) -> Rule:
        """The rule, reading this source's replies to the prompt as a user would get them."""
        return rule

    def with_thought_apart(self, reply: Reply, prompt: Prompt) -> Reply:
        """The reply as a user would get it, for a source that leaves thoughts in the content."""
        return reply

    def has_top_logprobs(self, prompts: Sequence[Prompt]) -> bool:
        """Whether `first_token` can be asked about these prompts."""
        return False

    def first_token(self, prompt: Prompt) -> Stages[Reply]:
        """A reply of one token, with its top log-probabilities."""
        raise PromptError("This source gives no log-probabilities. Give --answer final.")

    def prepare(self, settings: Settings, prompts: Sequence[Prompt]) -> None:
        """Take the settings as the question has decided them, before any plan runs."""
        self.settings = settings

    def facts(self) -> EndpointFacts | None:
        """What a chat endpoint has allowed and taken so far."""
        return None
