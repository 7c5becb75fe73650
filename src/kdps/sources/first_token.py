"""The odds of one-token choices, from the top log-probabilities that an endpoint gives for a first token."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from kdps.errors import PromptError
from kdps.grading.choices import Choice, choices_of
from kdps.grading.interface import Rule
from kdps.grading.reading import Graded
from kdps.options.settings import Settings
from kdps.sources.tally import Tally
from kdps.store.records import Prompt
from kdps.store.replies import Reply

# If tokens that only begin a choice, or mark it up, have more probability, a first token doesn't show the choice.
MOST_BEGUN = 0.01
LEAST_CHOSEN = 0.5  # Of the first token's probability. With less, replies mostly begin in other ways.


def shows_choices_of(
    prompts: Sequence[Prompt], settings: Settings, first_token: Callable[[Prompt], Reply]
) -> bool:
    """Whether each of these prompts that can be asked shows its choices in its first token."""
    shown = []
    for prompt in prompts:
        with suppress(PromptError):
            choices = choices_of(settings, prompt.columns)
            shown.append(_shows_choices(first_token(prompt), choices))
    return bool(shown) and all(shown)


def tally_of_choices(reply: Reply, choices: Sequence[Choice], rule: Rule) -> tuple[Tally, list[float] | None]:
    """What the reply proves, and the choices' log-probabilities if it lists all. Of another it gives only a bound."""
    tally = Tally(lambda answer: f"{answer}\0")  # So that no answer's stem begins another's.
    if not reply.top_logprobs and reply.ending in ("filter", "unknown"):
        tally.prove(Graded(reply, None, ""), 1.0)
        return tally, None
    if not reply.top_logprobs:
        raise PromptError("The endpoint gave no log-probabilities for this prompt. Give --answer final.")
    chances = [math.exp(score) for _, score in reply.top_logprobs]
    listed = {choice: _listed(reply, choice.response.strip()) for choice in choices}
    unlisted = max(1 - sum(chances), 0.0)
    for choice, chance in listed.items():
        answer = rule.answer(choice.text)
        if chance:
            tally.prove(Graded(Reply(choice.text, length=1), answer, choice.text), chance)
        else:
            bound = _begun(reply, choice.response.strip()) + min(unlisted, *filter(None, chances))
            tally.add_open(f"{answer}\0", bound)
            tally.residual_by_stem[f"{answer}\0"] += bound
    tally.leave_unanswered()
    if not all(listed.values()):
        return tally, None
    return tally, [math.log(listed[choice]) for choice in choices]


def _shows_choices(reply: Reply, choices: Sequence[Choice]) -> bool:
    """Whether the reply lists raw probabilities, and each choice seems to be one of its tokens."""
    chances = [math.exp(score) for _, score in reply.top_logprobs]
    if sum(chance > 0 for chance in chances) < 2 or not sum(chances) < 1.02:
        return False
    texts = {choice.response.strip() for choice in choices}
    begins_another = any(one != other and other.startswith(one) for one in texts for other in texts)
    begun = sum(_begun(reply, text) for text in texts if not _listed(reply, text))
    markup = sum(
        math.exp(score)
        for token, score in reply.top_logprobs
        if token.strip() not in texts and not re.search(r"\w", token)
    )
    chosen = sum(_listed(reply, text) for text in texts)
    return not begins_another and begun + markup <= MOST_BEGUN and chosen >= LEAST_CHOSEN


def _listed(reply: Reply, text: str) -> float:
    """The probability of the tokens that spell the text, with or without a space before it."""
    return sum(math.exp(score) for token, score in reply.top_logprobs if token.lstrip(" ") == text)


def _begun(reply: Reply, text: str) -> float:
    tokens = ((token.lstrip(" "), score) for token, score in reply.top_logprobs)
    return sum(math.exp(score) for token, score in tokens if token and text.startswith(token))
