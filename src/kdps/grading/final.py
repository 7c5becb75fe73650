"""The rule `final`: the answer that a reply states."""

import re
from collections.abc import Iterator, Sequence
from typing import Protocol

from kdps.grading import spans
from kdps.grading.folding import folded, plain
from kdps.grading.mentions import Mention, Mentions, searchable
from kdps.grading.normalizing import normalized
from kdps.grading.values import is_same_value, value_of

MOST_STATEMENTS = 8  # Only the last ones are read.
STATEMENT_LENGTH = 600  # Characters.

_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_STATEMENT = re.compile(
    r"(?i)(?<!wrong )(?<!incorrect )(?<!if the )(?<!whether the )"
    r"(?<![a-z])(?:answer|(?:correct|right|best|appropriate|likely) (?:option|choice))"
    r"(?: (?:to|for|here|among|from)\b[^.:\n]{0,120}?)?[*_\"]{0,3} ?"
    r"(?:(?:is|was|(?:would|should|must|will) be)\b|[:=]|(?<=[*_])\n)"
    r"|(?m:^#+ (?:final )?answer$|^#### (?=\S+$))|<answer>|答案[是为為:]|答えは|정답은"
)
_LEAD_IN = re.compile(
    r"""(?i)(?:[\s:"'`>]|[*_]++(?!\S)|- |(?:about|approximately|exactly|clearly|therefore|option|choice)\b,?)*+"""
)
_BOLD = re.compile(r"\*\*(?=\S)([^*\n]{1,200})\*\*(:?)")
_TERM = re.compile(r"\d*[a-z]")
_SENTENCE_END = re.compile(r"(?<=\w\w)[.!?](?!\S)|[\n。]|</")
_CLAUSE_END = re.compile(
    r"[.,;!?](?!\S)|[\n。]| (?:because|since|as|which)\b|(?<=\w) \((?![^()]*\) ?[-+*/=])"
)


class Reading(Protocol):
    """How one kind of answer is found in a part of a reply."""

    def stated(self, part: str) -> str | None:
        """The answer that the part opens with."""

    def implied(self, part: str) -> str | None:
        """The answer of a part that states none."""


def final_answer(reading: Reading, reply: str) -> str | None:
    """What the reply last boxes or calls its answer, or else its only bold answer, or else what it implies."""
    if (answer := stated_answer(reading, reply)) is not None:
        return answer
    text = plain(reply)
    after_phrases = [text[end:] for end in _phrase_ends(text)[-1:]]
    for part in *after_phrases, text:
        bold = {reading.implied(each) for each in list(_bold_parts(part))[-MOST_STATEMENTS:]} - {None}
        answer = bold.pop() if len(bold) == 1 else reading.implied(part)
        if answer is not None:
            return answer
    return None


def stated_answer(reading: Reading, reply: str) -> str | None:
    """The last answer that is boxed, or that directly follows a phrase such as "the answer is"."""
    text = plain(reply)
    statements = [(end, text[end : end + STATEMENT_LENGTH]) for end in _phrase_ends(text)]
    for _, part in sorted([*statements, *_boxes(text)], reverse=True):
        if (answer := reading.stated(_LEAD_IN.sub("", folded(part), count=1))) is not None:
            return answer
    return None


def _phrase_ends(text: str) -> list[int]:
    return [match.end() for match in _STATEMENT.finditer(text)][-MOST_STATEMENTS:]


def _boxes(text: str) -> Iterator[tuple[int, str]]:
    r"""The place and the content of each \boxed{…} that is closed."""
    for box in list(_BOX.finditer(text))[-MOST_STATEMENTS:]:
        part, depth = text[box.end() : box.end() + STATEMENT_LENGTH], 1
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


class ChoiceReading:
    """Reads which choice a reply makes."""

    _ALTERNATIVE = re.compile(r"[ ,.)]{0,3}(?:or|and|/|,)[ (]{0,2}")
    _PRAISE = re.compile(r"(?i)[\"')]{0,2} (?:is|would be) (?:the )?(?:correct|right|best|answer)\b")
    _DENIAL_BEFORE = re.compile(r"(?i)(?:\bnot|n't(?: be)?) (?:option |choice )?\(?\Z")
    _DENIAL_AFTER = re.compile(r"(?i)\)? is(?: not|n't| wrong| incorrect)")

    def __init__(self, mentions: Mentions) -> None:
        self._mentions = mentions

    def stated(self, part: str) -> str | None:
        text = re.sub(r"\A[a-z](?=[).]|\s*\Z)", lambda label: f"({label[0]})", searchable(part).lstrip("$( "))
        found = list(self._mentions.within(text))
        if not found or text[: found[0].start].strip().casefold() not in ("", "the", "a", "an"):
            return None
        return None if self._is_one_of_several(text, found) else found[0].answer

    def implied(self, part: str) -> str | None:
        """The choice that is called right, or whose label leads, or else the only one named."""
        text = searchable(part).strip()
        if re.fullmatch(r"[a-z][).]?", text):
            return self.stated(text)
        found = list(self._mentions.within(text))
        praised = {each.answer for each in found if self._PRAISE.match(text, each.end)}
        if not found or self._is_one_of_several(text, found):
            return praised.pop() if len(praised) == 1 and len(found) > 2 else None
        if len(praised) == 1:
            return praised.pop()
        first = found[0]
        if self._is_denied(text, first):
            return None
        leads = first.has_label and not _LEAD_IN.sub("", text[: first.start], count=1).strip("(# ")
        is_set_off = first.end - first.start > 2 or not re.match(r" \w", text[first.end : first.end + 2])
        return first.answer if (leads and is_set_off) or len({each.answer for each in found}) == 1 else None

    def _is_one_of_several(self, text: str, found: Sequence[Mention]) -> bool:
        """Whether the first mention begins a list, as in "A or B", or a copy of the choices."""
        if len(found) < 2 or found[0].answer == found[1].answer or self._is_denied(text, found[1]):
            return False
        between = text[found[0].end : found[1].start]
        is_next_line = found[1].has_label and re.fullmatch(r"[ .)]*\n[\s(-]*", between)
        return bool(
            is_next_line
            or (found[0].has_label == found[1].has_label and self._ALTERNATIVE.fullmatch(between))
        )

    def _is_denied(self, text: str, mention: Mention) -> bool:
        before = text[max(mention.start - 20, 0) : mention.start]
        return bool(self._DENIAL_BEFORE.search(before) or self._DENIAL_AFTER.match(text, mention.end))


class OpenReading:
    """Reads a number, a formula or a few words. An answer that equals a target gets that target's name."""

    _CIRCUMSTANCE = re.compile(
        r"(?i)\b(?:in|within|after|over|for|on|from|with|across|among)(?: the| all)? \Z"
    )

    def __init__(self, targets: Sequence[str], prompt: str = "") -> None:
        self._given = set(re.findall(r"\d+", prompt))
        written = [as_expression(target) for target in targets]
        self._values = [each for each in written if each]
        texts = (target for target, each in zip(targets, written, strict=True) if not each)
        self._words = Mentions({spans.without_latex_text(text): self.of_target(text) for text in texts})
        self._takes_words = not self._values
        self._wants_equation = any("=" in each for each in self._values)
        self._wants_formula = any(spans.last_number(each) != each for each in self._values)

    def name_of(self, span: str) -> str:
        return value_of(next((each for each in self._values if is_same_value(each, span)), span))

    def of_target(self, target: str) -> str:
        expression = as_expression(target)
        return value_of(expression) if expression else normalized(spans.without_latex_text(target))

    def of_target_by_last_number(self, target: str) -> str | None:
        """A target that is an expression counts whole, or 3/8 would be 8."""
        return self.of_target(target) if as_expression(target) else last_value(self, target)

    def stated(self, part: str) -> str | None:
        if re.match(r"1\. [^\n]+\n+\W*2\. ", part):  # The steps towards an answer follow.
            return None
        sentence = _SENTENCE_END.split(part, maxsplit=1)[0]
        if (named := self._words.first(sentence)) is not None:
            return named
        if span := self._opening_value(spans.without_latex_text(part)):
            return self.name_of(span)
        is_remark = re.search(r"(?i)\d|\A(?:not|(?:in)?correct|right|wrong|as follows)\b|:\Z", sentence)
        return (
            normalized(sentence)
            if self._takes_words and re.search(r"\w", sentence) and not is_remark
            else None
        )

    def implied(self, part: str) -> str | None:
        """A target that is named in words, or else the last number or formula."""
        if (named := self._words.first(part)) is not None:
            return named
        text = spans.without_latex_text(folded(part)).strip()
        if formula := self._formula(spans.last_formula(text) or ""):
            return self.name_of(formula)
        span = spans.last_number(self._without_circumstances(text)) or spans.last_number(
            spans.in_digits(text)
        )
        if span is None and re.fullmatch(r"\$?[a-z]\$?\.?", text):
            span = text.strip("$.")
        return span and self.name_of(span)

    def _without_circumstances(self, text: str) -> str:
        """The text without a closing "in 25 days" that repeats the prompt, if a number stands before that."""
        sentence = _SENTENCE_END.split(text[-STATEMENT_LENGTH:].rstrip(".! \n"))[-1]
        for number in reversed(spans.numbers_in(sentence)[1:]):
            if number[0] not in self._given or not self._CIRCUMSTANCE.search(sentence[: number.start()]):
                break
            text = sentence[: number.start()]
        return text

    def _opening_value(self, part: str) -> str | None:
        stretch = spans.first_formula(part)
        if formula := self._formula(stretch):
            return formula
        clause = _CLAUSE_END.split(part if re.search(r"\d", stretch) else spans.in_digits(part), maxsplit=1)[
            0
        ]
        if not spans.numbers_in(spans.first_formula(clause)):
            return None
        result = spans.right_side(clause)
        formula = spans.first_formula(result)
        if spans.is_expression(formula) and not re.fullmatch(r"\d+-\d+", formula) and "^" not in formula[-3:]:
            return formula
        return next((number[0] for number in spans.numbers_in(result)), None)

    def _formula(self, stretch: str) -> str | None:
        """The stretch, or what it ends up equal to, if that is more than a number."""
        formula = stretch if self._wants_equation else spans.right_side(stretch)
        is_wanted = self._wants_formula and (spans.is_expression(formula) or _TERM.fullmatch(formula))
        return formula if is_wanted or spans.is_algebra(formula) else None


def last_value(reading: OpenReading, reply: str) -> str | None:
    """The rule `last-number`."""
    span = spans.last_number(spans.without_latex_text(folded(reply)))
    return span and reading.name_of(span)


def as_expression(target: str) -> str | None:
    """The number or formula that a target is, without any dollar signs or box around it."""
    text = plain(target).strip()
    boxed = next((content for _, content in _boxes(text)), text)
    text = re.sub(r"\\text ?\{ ?[a-zA-Z ]+\}(?:\^\d)?\Z", "", boxed) if boxed[:1].isdecimal() else boxed
    text = re.sub(r"\A(?:\$+|\\[(\[])(.+?)(?:\$+|\\[)\]])\Z", r"\1", text[: 2 * STATEMENT_LENGTH])
    text = spans.without_latex_text(text).strip().rstrip(".")
    return text if spans.is_expression(text) or re.fullmatch("[a-z]", text) else None
