"""Compares two replies as text, where the versions share no tokens."""

from dataclasses import replace

from kdps.grading.interface import Rule
from kdps.grading.thoughts import after_thought, closed_by
from kdps.grading.tool_calls import calls_in
from kdps.models.prefixes import shared_length
from kdps.questions.diff.result import DiffResult, GreedyReply, Shortfall


def side_by_side(result: DiffResult, first: GreedyReply, rival: GreedyReply, rule: Rule | None) -> DiffResult:
    """The result with both replies, which differ if they have marks."""
    shortfalls = [_shortfall(each, rule) for each in (first, rival)]
    return replace(
        result,
        first=first,
        rival=rival,
        differs=first["mark_start"] is not None,
        cut_short=any(
            each["cut_off"] and not (rule and rule.is_answered(each["text"])) for each in (first, rival)
        ),
        first_shortfall=result.first_shortfall or shortfalls[0],
        rival_shortfall=result.rival_shortfall or shortfalls[1],
    )


def marked_as_text(
    first: GreedyReply, rival: GreedyReply, *, as_delivered: bool
) -> tuple[GreedyReply, GreedyReply]:
    """The replies, with marks at the character where they part, if they do.

    An endpoint gives a reply `as_delivered`: without its thought or the space around it, and with its calls rewritten.
    """
    before = first["text"]
    after = rival["text"]
    if as_delivered:
        before, after = ((after_thought(text, None) or "").strip() for text in (before, after))
    have_same_calls = as_delivered and calls_in(before) and calls_in(before) == calls_in(after)
    # Under another tokenizer, one limit lets the rival write a little further.
    goes_further = first["cut_off"] and rival["cut_off"] and before and after.startswith(before)
    may_be_same = (first["settled"] and after.startswith(before)) or (
        rival["settled"] and before.startswith(after)
    )
    if before == after or have_same_calls or goes_further or may_be_same:
        return first, rival
    start = shared_length([first["text"], rival["text"]])
    return _marked(first, start), _marked(rival, start)


def _shortfall(reply: GreedyReply, rule: Rule | None) -> Shortfall | None:
    text = reply["text"]
    if not text.strip():
        return "empty"
    if not (after_thought(text, closed_by(text)) or "").strip():
        return "thought"
    if not reply["cut_off"] or (rule and rule.is_settled and rule.is_settled(text)):
        return None
    return "unsettled" if rule and rule.is_answered(text) else "unanswered"


def _marked(reply: GreedyReply, start: int) -> GreedyReply:
    return {**reply, "mark_start": start, "mark_end": min(start + 1, len(reply["text"]))}
