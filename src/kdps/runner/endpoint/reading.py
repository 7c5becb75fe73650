"""The answer in an endpoint's reply."""

from typing import NamedTuple

from kdps.grading.interface import Lack, Rule
from kdps.grading.stops import before_stop, certain_part
from kdps.grading.tool_calls import calls_in
from kdps.models.endpoint.endings import Ending
from kdps.models.endpoint.replies import Reply
from kdps.options.settings import Settings
from kdps.store.records import Prompt

_LOST: dict[Ending, tuple[Lack, str]] = {
    "filter": ("withheld", "(withheld by a content filter)"),
    "malformed": ("malformed", "(a call that couldn't be parsed)"),
    "unknown": ("unknown", "(ended in an unknown way)"),
}


class Reading(NamedTuple):
    """A reply `is_cut_off` if a token limit ended it while its answer was open. At kdps's own, it `is_unfinished`.

    `lack` says why it delivered nothing that could be an answer, if it didn't.
    """

    answer: str | None
    text: str
    is_cut_off: bool = False
    is_unfinished: bool = False
    lack: Lack | None = None


def reached_limit(reply: Reply, settings: Settings) -> bool:
    """An endpoint that wasn't sent the stop strings writes on past them."""
    return reply.ending == "length" and before_stop(reply.content, settings.stop) == reply.content


def reading_of(
    reply: Reply, rule: Rule, prompt: Prompt, settings: Settings, *, is_greedy: bool = False
) -> Reading:
    """A greedy reply that is cut off counts as far as it has answered, as a local model's does."""
    text = before_stop(reply.content, settings.stop) + reply.calls
    asks_for_calls = rule.reads_calls and bool(prompt.tools)
    # No client would see a call that the endpoint has left in the text.
    has_unparsed_call = asks_for_calls and not reply.calls and calls_in(text) != []
    ending = "malformed" if has_unparsed_call and reply.ending == "stop" else reply.ending
    shown = (reply.thought or "") + text if reply.is_inline else text
    if rule.finds_leaks and rule.answer(shown) == "yes":
        return Reading("yes", shown)
    if ending in _LOST:
        lack, label = _LOST[ending]
        return Reading(None, f"{label} {text}".rstrip(), lack=lack)
    is_cut_off = reached_limit(reply, settings)
    is_unfinished = is_cut_off and settings.whole_replies
    if not text.strip():
        return Reading(None, text, is_cut_off, is_unfinished, lack="empty")
    read = reply.calls if asks_for_calls else text
    if not is_cut_off or (rule.is_settled and rule.is_settled(certain_part(read, settings.stop))):
        return Reading(rule.answer(read), text)
    counts_so_far = is_greedy and (rule.stem or rule.is_answered(read))
    if is_unfinished and not counts_so_far:
        return Reading(None, text, is_cut_off=True, is_unfinished=True)
    return Reading(None if has_unparsed_call else rule.answer(read), text, is_cut_off=True)
