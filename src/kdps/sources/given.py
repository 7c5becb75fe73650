"""Sources whose replies are all there, so that no more can be had."""

import copy
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from typing import Any, Self

from kdps.errors import PromptError
from kdps.grading.interface import Rule
from kdps.grading.reading import Graded, Reading
from kdps.grading.rows import row_targets
from kdps.models.interface import OpenPrompt
from kdps.options.settings import Settings
from kdps.search.tasks import Stages
from kdps.sources.interface import Sample, Source, Step, Work
from kdps.sources.requests import RequestScheduler
from kdps.sources.tally import Answer, Tally, Weighted
from kdps.store.records import Prompt
from kdps.store.replies import Reply


class GivenReplies(Source):
    """An instance can be passed as the model. A subclass needs only `replies_to`."""

    name = "given replies"
    kind = "a list"  # How a report says where the replies are from.
    is_chat = True  # Whether they are read as a chat model's.
    has_draws = True  # And not only greedy replies.

    @abstractmethod
    def replies_to(self, prompt: Prompt) -> Sequence[Reply]:
        """The prompt's draws, the same at each call. Without any, or with a `PromptError`, just that prompt fails."""

    def under(self, settings: Settings) -> Self:
        """The source for one run."""
        source = copy.copy(self)
        source.settings = settings.changed(chat=self.is_chat)
        return source

    def digest(self) -> str | None:
        """What is equal only for the very same replies, if there is such a thing."""
        return None

    def described(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "fingerprint": {"source": self.kind, "replies": self.digest()},
            "server": self.kind,
            "has_given_replies": True,
            "tolerance": 0.0,
            "device": "none",
        }

    def run(self, work: Iterable[Work]) -> Generator[Step, None, None]:
        return RequestScheduler(self).run(work)

    def graded(self, prompt: Prompt, rule: Rule) -> Stages["GivenSample"]:
        """All the prompt's replies under the rule."""
        replies = self.replies_to(prompt)
        if not replies:
            raise PromptError(f"There is no reply to this prompt in {self.name}.")
        draws = yield from self.reading(rule).all(replies)
        return GivenSample(Tally.all_open(), draws)

    def reading(self, rule: Rule) -> Reading:
        return Reading(rule, self.settings.stop, self.settings.whole_replies)

    def sample(
        self, prompt: Prompt, opened: OpenPrompt, rule: Rule, seed: int, budget: int
    ) -> Stages[Sample]:
        return (yield from self.graded(prompt, rule))

    def greedy(self, prompt: Prompt, rule: Rule, times: int = 1) -> Stages[list[Graded]]:
        """The likeliest reply with the likeliest answer, or among leaks, any that leaks.

        A tie goes to a wrong answer, and then by the alphabet, so that the order of the replies decides nothing.
        """
        sample = yield from self.graded(prompt, rule)
        weighted = sample.tally.replies + sample.weighted_draws()
        masses: dict[Answer, float] = defaultdict(float)
        masses_of_texts: dict[str, float] = defaultdict(float)
        for graded, weight in weighted:
            masses[graded.answer] += weight
            masses_of_texts[graded.text] += weight
        right = rule.right_answers(row_targets(self.settings, None, prompt).targets)

        def rank(graded: Graded) -> tuple[bool, float, bool, str, float, str]:
            return (
                not (rule.finds_leaks and graded.answer == "yes"),
                -round(masses[graded.answer], 9),
                graded.answer in right,
                graded.answer or "",
                -round(masses_of_texts[graded.text], 9),
                graded.text,
            )

        return [min((graded for graded, _ in weighted), key=rank)] * times


class GivenSample(Sample):
    """Unless `shares` says otherwise, the draws count equally."""

    affordable = 0
    given_shares: Sequence[float]

    def __init__(self, tally: Tally, draws: list[Graded], shares: Sequence[float] | None = None) -> None:
        super().__init__(tally)
        self.draws = draws
        self.given_shares = shares or [1 / len(draws) for _ in draws]

    def draw(self, total: int) -> Stages[None]:
        yield from ()

    def weighted_draws(self) -> list[Weighted]:
        mass = self.tally.open_mass - self.tally.residual
        return [
            Weighted(draw, mass * share) for draw, share in zip(self.draws, self.given_shares, strict=True)
        ]
