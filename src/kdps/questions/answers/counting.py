"""The odds of answers at a chat endpoint: counted from whole replies, or read from the table of a first token."""

import math
import re
from collections.abc import Sequence

from kdps.errors import PromptError
from kdps.grading.choices import Choice
from kdps.grading.interface import Rule
from kdps.models.endpoint.chat import Chat
from kdps.models.endpoint.replies import Reply
from kdps.questions.answers.options import AnswersOptions
from kdps.questions.answers.search.drawing import Branch, Draw
from kdps.questions.answers.search.goal import MOST_REPLIES
from kdps.questions.answers.search.reading import Closed
from kdps.questions.answers.search.tally import Tally
from kdps.runner.endpoint.exchanges import Exchange
from kdps.runner.endpoint.reading import reading_of
from kdps.store.records import Prompt
from kdps.theory.means import normal_quantile

# A plain count needs (z / width)² draws at worst. These multiples leave room for rounds, and for many answers.
FOR_THE_MEAN, FOR_A_PROMPT = 2.5, 5.0
AT_A_TIME = 1024  # Replies that are held in full.
# If tokens that only begin a choice, or mark it up, have more probability, a first token doesn't show the choice.
MOST_BEGUN = 0.01
LEAST_CHOSEN = 0.5  # Of the first token's probability. With less, replies mostly begin in other ways.


def most_replies(settings: AnswersOptions, prompts: int) -> int:
    """For one prompt: the budget, or without one, what is sure to reach the widths."""
    has_budget = "budget" in settings.model_fields_set
    if settings.is_limited:
        return min(settings.budget, MOST_REPLIES)
    if has_budget:
        return settings.budget
    z = normal_quantile(settings.confidence)
    for_the_mean = FOR_THE_MEAN * (z / (settings.mean_width or math.inf)) ** 2 / prompts
    for_itself = FOR_A_PROMPT * (z / (settings.own_width or math.inf)) ** 2
    return min(math.ceil(max(for_the_mean, for_itself)) + 4, settings.budget)


class Counting:
    """One prompt's draws, up to the `most` that it may have. Each is one node, and has no probability."""

    max_length, was_interrupted = 1, False

    def __init__(self, chat: Chat, prompt: Prompt, rule: Rule, seed: int, most: int) -> None:
        self._chat, self._prompt, self._rule, self._seed, self._most = chat, prompt, rule, seed, most
        self.draws: list[Draw] = []
        self._alike: dict[tuple[str | None, bool, bool], Draw] = {}

    @property
    def nodes(self) -> int:
        return len(self.draws)

    @property
    def affordable(self) -> int:
        return self._most - len(self.draws)

    def draw(self, total: int) -> Exchange[None]:
        numbers = range(len(self.draws), min(total, self._most))
        for at in range(0, len(numbers), AT_A_TIME):
            order = self._chat.draws(self._prompt, self._seed, numbers[at : at + AT_A_TIME])
            yield [order]
            self.draws += map(self._read, order.replies)

    def _read(self, reply: Reply) -> Draw:
        """Draws with one answer share the first one's text."""
        read = reading_of(reply, self._rule, self._prompt, self._chat.settings)
        closed = Closed(read.answer, read.text, read.is_cut_off, read.is_unfinished)
        kind = closed.answer, closed.is_cut_off, closed.is_unfinished
        return self._alike.setdefault(kind, [Branch((), closed, mass=0.0, length=1, weight=1.0)])


def shows_choices(reply: Reply, choices: Sequence[Choice]) -> bool:
    """Whether the reply's table is one of raw probabilities, and each choice seems to be one token of it."""
    chances = [math.exp(score) for _, score in reply.table]
    if sum(chance > 0 for chance in chances) < 2 or not sum(chances) < 1.02:
        return False
    texts = {choice.response.strip() for choice in choices}
    begins_another = any(one != other and other.startswith(one) for one in texts for other in texts)
    begun = sum(_begun(reply, text) for text in texts if not _listed(reply, text))
    markup = sum(
        math.exp(score)
        for token, score in reply.table
        if token.strip() not in texts and not re.search(r"\w", token)
    )
    chosen = sum(_listed(reply, text) for text in texts)
    return not begins_another and begun + markup <= MOST_BEGUN and chosen >= LEAST_CHOSEN


def table_tally(reply: Reply, choices: Sequence[Choice], rule: Rule) -> tuple[Tally, list[float] | None]:
    """What the table proves, and the choices' log-probabilities if it has all. Of another it gives only a bound."""
    if not reply.table and reply.ending in ("filter", "unknown"):
        withheld = Tally()
        withheld.prove((), Closed(None, ""), 1.0)
        return withheld, None
    if not reply.table:
        raise PromptError("The endpoint gave no log-probabilities for this prompt. Give --answer final.")
    tally = Tally(lambda answer: f"{answer}\0")
    chances = [math.exp(score) for _, score in reply.table]
    listed = {choice: _listed(reply, choice.response.strip()) for choice in choices}
    left = max(1 - sum(chances), 0.0)
    for choice, chance in listed.items():
        answer = rule.answer(choice.text)
        if chance:
            tally.prove((), Closed(answer, choice.text), chance)
        else:
            bound = _begun(reply, choice.response.strip()) + min(left, *filter(None, chances))
            tally.open[f"{answer}\0"] += bound
            tally.dust_by_stem[f"{answer}\0"] += bound
    tally.prove((), Closed(None, ""), max(1 - sum(listed.values()) - tally.open_mass, 0.0))
    return tally, [math.log(listed[choice]) for choice in choices] if all(listed.values()) else None


def _listed(reply: Reply, text: str) -> float:
    """The probability of the tokens that spell the text, with or without a space before it."""
    return sum(math.exp(score) for token, score in reply.table if token.lstrip(" ") == text)


def _begun(reply: Reply, text: str) -> float:
    tokens = ((token.lstrip(" "), score) for token, score in reply.table)
    return sum(math.exp(score) for token, score in tokens if token and text.startswith(token))
