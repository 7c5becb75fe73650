"""The answer in an endpoint's reply."""

from typing import NamedTuple

from kdps.grading.interface import Rule
from kdps.grading.stops import before_stop, certain_part
from kdps.models.endpoint.replies import Reply
from kdps.options.settings import Settings
from kdps.store.records import Prompt

WITHHELD = "(withheld by a content filter)"


class Reading(NamedTuple):
    """A reply `is_cut_off` if a token limit ended it while its answer was open. At kdps's own, it `is_unfinished`."""

    answer: str | None
    text: str
    is_cut_off: bool = False
    is_unfinished: bool = False


def reading_of(
    reply: Reply, rule: Rule, prompt: Prompt, settings: Settings, *, is_greedy: bool = False
) -> Reading:
    """A greedy reply that is cut off counts as far as it has answered, as a local model's does.

    A call that the endpoint leaves in the text is none, since no client would see it.
    """
    if reply.ending == "filter":
        return Reading(None, WITHHELD)
    text = before_stop(reply.content, settings.stop) + reply.calls
    read = reply.calls if rule.reads_calls and prompt.tools else text
    if reply.ending != "length" or (rule.is_settled and rule.is_settled(certain_part(read, settings.stop))):
        return Reading(rule.answer(read), text)
    counts_so_far = is_greedy and text and (rule.stem or rule.is_answered(read))
    if settings.whole_replies and not counts_so_far:
        return Reading(None, text, is_cut_off=True, is_unfinished=True)
    is_all_thought = not text and reply.thought is not None
    return Reading(None if is_all_thought else rule.answer(read), text, is_cut_off=True)
