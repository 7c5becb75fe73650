"""Which choice a reply makes, for the rule `final`."""

import re
from collections.abc import Sequence

from kdps.grading.final import LEAD_IN
from kdps.grading.mentions import Mention, Mentions, searchable


class ChoiceReading:
    """Reads which choice a reply makes."""

    _ALTERNATIVE = re.compile(r"[ ,.)]{0,3}(?:or|and|/|,)[ (]{0,2}")
    _CONCLUSION = re.compile(r"(?i)(?:therefore|thus|hence|so|in conclusion|in summary|based on|given)\b")
    _PRAISE = re.compile(
        r"(?i)[\"')]{0,2}(?: (?:is|would be) (?:the )?|: | - | \()(?:correct|right|best|answer)\b"
    )
    _DENIAL_AFTER = re.compile(r"(?i)\)?(?: is(?: not|n't| wrong| incorrect)|: (?:wrong|incorrect|no)\b)")

    def __init__(self, mentions: Mentions) -> None:
        self._mentions = mentions

    def stated(self, part: str) -> str | None:
        text = searchable(part).lstrip("$( ")
        text = re.sub(r"\A[a-z](?=[).]|\s*\Z)", r"(\g<0>)", text)
        found = list(self._mentions.within(text))
        if not found or text[: found[0].start].strip().casefold() not in ("", "the", "a", "an"):
            return None
        return None if self._is_one_of_several(text, found) else found[0].answer

    def implied(self, part: str) -> str | None:
        """The choice that is called right, leads with its label, stands alone, or is concluded."""
        text = searchable(part).strip()
        if re.fullmatch(r"[a-z][).]?", text):
            return self.stated(text)
        found = list(self._mentions.within(text))
        return self._chosen(text, found) or self._concluded(text)

    def _concluded(self, text: str) -> str | None:
        """The choice in a last line such as "Therefore, …"."""
        ending = text.rpartition("\n")[2]
        if not self._CONCLUSION.match(ending):
            return None
        return self._chosen(ending, list(self._mentions.within(ending)))

    def _chosen(self, text: str, found: Sequence[Mention]) -> str | None:
        praised = {each.answer for each in found if self._PRAISE.match(text, each.end)}
        if not found or self._is_one_of_several(text, found):
            return praised.pop() if len(praised) == 1 and len(found) > 2 else None
        if len(praised) == 1:
            return praised.pop()
        first = found[0]
        leads = first.has_label and not LEAD_IN.sub("", text[: first.start], count=1).strip("(# ")
        is_set_off = first.end - first.start > 2 or not re.match(r" \w", text[first.end : first.end + 2])
        if leads and is_set_off and not self._is_denied(text, first):
            return first.answer
        if any(self._DENIAL_AFTER.match(text, each.end) for each in found):
            return None
        negated = {each.answer for each in found if each.is_negated_in(text)}
        named = {each.answer for each in found} - negated
        return named.pop() if len(named) == 1 else None

    def _is_one_of_several(self, text: str, found: Sequence[Mention]) -> bool:
        """Whether the first mention begins a list, as in "A or B", or a copy of the choices."""
        if len(found) < 2:
            return False
        first = found[0]
        next_line = text.find("\n", first.end)
        below = next((each for each in found if each.start > next_line >= 0), first)
        begins_next_line = below.has_label and not text[next_line : below.start].strip("\n (-")
        if (
            first.has_label
            and begins_next_line
            and below.answer != first.answer
            and not self._is_explained(text, first, below)
        ):
            return True
        second = found[1]
        if first.has_label != second.has_label or first.answer == second.answer:
            return False
        is_alternative = self._ALTERNATIVE.fullmatch(text[first.end : second.start])
        return bool(is_alternative) and not self._is_denied(text, second)

    def _is_explained(self, text: str, first: Mention, below: Mention) -> bool:
        """Whether the first stands alone, and the lines below only fault the other choices."""
        stands_alone = not text[first.end : below.start].strip(".) \n(-")
        return stands_alone and bool(re.match(r"[^\n]*\w", text[below.end : below.end + 80]))

    def _is_denied(self, text: str, mention: Mention) -> bool:
        return mention.is_negated_in(text) or bool(self._DENIAL_AFTER.match(text, mention.end))
