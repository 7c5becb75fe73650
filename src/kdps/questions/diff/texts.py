"""Compares two replies as text, where the versions share no tokens."""

from dataclasses import replace

from kdps.grading.interface import Rule
from kdps.grading.thoughts import after_thought
from kdps.grading.tool_calls import calls_in
from kdps.models.prefixes import shared_length
from kdps.questions.diff.result import DiffResult, Reply


def side_by_side(result: DiffResult, first: Reply, rival: Reply, rule: Rule | None) -> DiffResult:
    """The result with both replies, which differ if they have marks."""
    cut_short = any(
        each["cut_off"] and not (rule and rule.is_answered(each["text"])) for each in (first, rival)
    )
    return replace(
        result, first=first, rival=rival, differs=first["mark_start"] is not None, cut_short=cut_short
    )


def marked_as_text(first: Reply, rival: Reply, *, as_delivered: bool) -> tuple[Reply, Reply]:
    """The replies, with marks at the character where they part, if they do.

    An endpoint gives a reply `as_delivered`: without its thought or the space around it, and with its calls rewritten.
    """
    texts = [each["text"] for each in (first, rival)]
    if as_delivered:
        texts = [(after_thought(text, None) or "").strip() for text in texts]
    (shorter, is_cut_off), (longer, _) = sorted(
        zip(texts, (first["cut_off"], rival["cut_off"]), strict=True), key=lambda each: len(each[0])
    )
    have_same_calls = as_delivered and calls_in(shorter) and calls_in(shorter) == calls_in(longer)
    if have_same_calls or (longer.startswith(shorter) if is_cut_off else shorter == longer):
        return first, rival
    start = shared_length([first["text"], rival["text"]])
    return _marked(first, start), _marked(rival, start)


def _marked(reply: Reply, start: int) -> Reply:
    return {**reply, "mark_start": start, "mark_end": min(start + 1, len(reply["text"]))}
