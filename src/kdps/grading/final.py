"""The rule `final`: the answer that a reply states."""

import re
from collections.abc import Iterator
from typing import Protocol

from kdps.grading import spans
from kdps.grading.folding import folded, plain

MOST_STATEMENTS = 8  # Only the last ones are read.
STATEMENT_LENGTH = 600  # Characters.

_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_STATEMENT = re.compile(
    r"(?i)(?<!wrong )(?<!incorrect )(?<!whether the )"
    r"(?<![a-z])(?:answer|(?:correct|right|best|appropriate|likely) (?:option|choice))"
    r"(?: (?:to|for|here|among|from)\b[^.:\n]{0,120}?)?[*_\"]{0,3} ?"
    r"(?:(?:is|was|(?:would|should|must|will) be)\b|[:=]|(?<=[*_])\n)"
    r"|\bI(?:'d|'ll| would| will)? (?:choose|pick|select|go with)\b"
    r"|(?m:^#+ (?:final )?answer$|^#### (?=\S+$))|<answer>|答案[是为為:]|答えは|정답은"
)
LEAD_IN = re.compile(
    r"""(?i)(?:[\s:"'`>]|[*_]++(?!\S)|- |(?:about|approximately|exactly|clearly|therefore|option|choice)\b,?)*+"""
)
_RETRACTION = re.compile(
    r"(?i)\bI made an? (?:error|mistake)|\bcorrection:|\bthat(?:'s| is| was) (?:wrong|not right)"
)
_BOLD = re.compile(r"\*\*(?=\S)([^*\n]{1,200})\*\*(:?)")
SENTENCE_END = re.compile(r"(?<=\w\w)[.!?](?!\S)|[\n。]|</")


class Reading(Protocol):
    """How one kind of answer is found in a part of a reply."""

    def stated(self, part: str) -> str | None:
        """The answer that the part opens with."""

    def implied(self, part: str) -> str | None:
        """The answer of a part that states none."""


def final_answer(reading: Reading, reply: str) -> str | None:
    """The last boxed or stated answer, or else the only bold one, or else the implied one."""
    text = plain(reply)
    *retracted, corrected = _RETRACTION.split(text)
    answer = final_answer(reading, corrected) if retracted else None
    answer = answer or stated_answer(reading, text)
    if answer is not None:
        return answer
    after_phrases = [text[end:] for end in _phrase_ends(text)[-1:]]
    for part in *after_phrases, text:
        last_bold = list(_bold_parts(part))[-MOST_STATEMENTS:]
        bold = set(map(reading.implied, last_bold)) - {None}
        answer = bold.pop() if len(bold) == 1 else reading.implied(part)
        if answer is not None:
            return answer
    return None


def stated_answer(reading: Reading, reply: str) -> str | None:
    """The last answer that is boxed, or that directly follows a phrase such as "the answer is"."""
    text = plain(reply)
    statements = [(end, text[end : end + STATEMENT_LENGTH]) for end in _phrase_ends(text)]
    for _, part in sorted([*statements, *boxes(text)], reverse=True):
        answer = reading.stated(LEAD_IN.sub("", folded(part), count=1))
        if answer is not None:
            return answer
    return None


def _phrase_ends(text: str) -> list[int]:
    """The ends of the last phrases that announce an answer, except hypothetical ones."""
    phrases = list(_STATEMENT.finditer(text))[-MOST_STATEMENTS:]
    return [
        phrase.end()
        for phrase in phrases
        if not _is_supposed(text[max(phrase.start() - 80, 0) : phrase.start()], phrase[0])
    ]


def _is_supposed(before: str, phrase: str) -> bool:
    is_conditional = phrase.endswith("would be") and re.search(r"(?i)\bif\b[^.!?\n]*\Z", before)
    return bool(is_conditional or before.casefold().endswith("if the "))


def boxes(text: str) -> Iterator[tuple[int, str]]:
    r"""The place and the content of each \boxed{…} that is closed."""
    for box in list(_BOX.finditer(text))[-MOST_STATEMENTS:]:
        part = text[box.end() : box.end() + STATEMENT_LENGTH]
        depth = 1
        for at, character in enumerate(part):
            depth += (character == "{") - (character == "}")
            if depth == 0:
                yield box.end(), spans.without_latex_text(part[:at])
                break


def _bold_parts(text: str) -> Iterator[str]:
    """The bold parts that are no headings."""
    for bold in _BOLD.finditer(text):
        is_heading = bold[2] or bold[1].endswith(":") or re.match(r"(?i)step \d|\d+\. ", bold[1])
        if not is_heading:
            yield bold[1]
