"""Which number, formula or few words a reply gives, for the rules `final` and `last-number`."""

import re
from collections.abc import Callable, Sequence

from kdps.grading import spans
from kdps.grading.final import SENTENCE_END, STATEMENT_LENGTH, boxes
from kdps.grading.folding import folded, plain
from kdps.grading.mentions import Mentions, searchable
from kdps.grading.normalizing import normalized
from kdps.grading.values import SCALES, is_same_value, value_of

_TERM = re.compile(r"\d*[a-z]")
_CLAUSE_END = re.compile(
    r"[.,;!?](?!\S)|[\n。]| (?:because|since|as|which)\b|(?<=\w) \((?![^()]*\) ?[-+*/=])"
)


class OpenReading:
    """Reads a number, a formula or a few words. An answer equal to a target gets its name."""

    _CIRCUMSTANCE = re.compile(
        r"(?i)\b(?:in|within|after|over|for|on|from|with|across|among"
        r"|to(?= (?:his|her|their))|to (?:have|reach|make)|out of)"
        r"(?: the| all| his| her| their| \w+ing(?: away)?)? \Z"
    )
    # What follows an answer without being one: a check, a denied number, and working in brackets.
    _ASIDE = re.compile(
        r"(?is)\n\W{0,4}(?:check|verification)\b.*|(?<=[,;] )not \$?-?\d[\d,./]*|(?<=\w) \([^()\n]{1,60}\)\.?\Z"
    )
    _APPROXIMATION = re.compile(
        r" ?(?:≈|\\approx|\(?(?:or )?(?:about|approximately|roughly)) ?\d[\d.]*(?<!\.)\\?%?\)?"
    )

    def __init__(self, targets: Sequence[str], prompt: str = "") -> None:
        self._given = set(re.findall(r"\d+", prompt))
        self._asked_scales = [scale for scale in SCALES if scale in prompt]
        written = [as_expression(target) for target in targets]
        self._values = [each for each in written if each]
        texts = (target for target, each in zip(targets, written, strict=True) if not each)
        self._words = Mentions({spans.without_latex_text(text): self.of_target(text) for text in texts})
        self._takes_words = not self._values
        self._wants_equation = any("=" in each for each in self._values)
        self._wants_formula = any(spans.last_number(each) != each for each in self._values)

    def name_of(self, span: str) -> str:
        number, _, scale = span.rpartition(" ")
        readings = [span]
        if scale in self._asked_scales:  # As after "How many millions?"
            readings.append(number)
        equal = (target for target in self._values if any(is_same_value(target, each) for each in readings))
        return value_of(next(equal, span))

    def of_target(self, target: str) -> str:
        expression = as_expression(target)
        if expression:
            return value_of(expression)
        return normalized(spans.without_latex_text(target))

    def of_target_by_last_number(self, target: str) -> str | None:
        """A target that is an expression counts whole, or 3/8 would be 8."""
        return self.of_target(target) if as_expression(target) else last_value(self, target)

    def stated(self, part: str) -> str | None:
        return self._exact_if_right(self._stated, part)

    def implied(self, part: str) -> str | None:
        """A target that is named in words, or else the last number or formula."""
        return self._exact_if_right(self._implied, part)

    def _exact_if_right(self, read: Callable[[str], str | None], part: str) -> str | None:
        """Read the part. "1/3 ≈ 0.33" gives both values, so the target may be either."""
        exact = self._APPROXIMATION.sub("", part)
        if exact != part and (answer := read(exact)) in set(map(value_of, self._values)):
            return answer
        return read(part)

    def _stated(self, part: str) -> str | None:
        if re.match(r"1\. [^\n]+\n+\W*2\. ", part):  # The steps towards an answer follow.
            return None
        sentence = SENTENCE_END.split(part, maxsplit=1)[0]
        named = self._words.first(sentence)
        if named is not None:
            return named
        either = re.match(r"\$?(-?[\d.]+) or \$?(-?[\d.]*\d)(?![\d/%])", sentence)
        if either:
            return normalized(either[0])  # It is neither number.
        span = self._opening_value(spans.without_latex_text(part))
        if span:
            return self.name_of(span)
        is_remark = re.search(r"(?i)\d|\A(?:not|(?:in)?correct|right|wrong|as follows)\b|:\Z", sentence)
        if self._takes_words and re.search(r"\w", sentence) and not is_remark:
            return normalized(sentence)
        return None

    def _implied(self, part: str) -> str | None:
        words = searchable(part)
        for mention in self._words.within(words):
            if not mention.is_negated_in(words):
                return mention.answer
        text = spans.without_latex_text(folded(part)).strip()
        without_asides = self._ASIDE.sub("", text)
        ending = without_asides.rstrip(".,; \n")[-STATEMENT_LENGTH:]
        if re.search(r"\d", SENTENCE_END.split(ending)[-1]):
            text = without_asides
        formula = self._formula(spans.last_formula(text) or "")
        if formula:
            return self.name_of(formula)
        span = spans.last_number(self._without_circumstances(text))
        if span is None:
            span = spans.last_number(spans.in_digits(text))
        if span is None and re.fullmatch(r"\$?[a-z]\$?\.?", text):
            span = text.strip("$.")
        return self.name_of(span) if span else None

    def _without_circumstances(self, text: str) -> str:
        """Drop a closing "in 25 days" that repeats the prompt, if a number stands before it."""
        sentences = SENTENCE_END.split(text[-STATEMENT_LENGTH:])
        sentence = next((each for each in reversed(sentences) if re.search(r"\d", each)), "")
        for number in reversed(spans.numbers_in(sentence)[1:]):
            if number[0] not in self._given or not self._CIRCUMSTANCE.search(sentence[: number.start()]):
                break
            text = sentence[: number.start()]
        return text

    def _opening_value(self, part: str) -> str | None:
        stretch = spans.first_formula(part)
        formula = self._formula(stretch)
        if formula:
            return formula
        in_digits = part if re.search(r"\d", stretch) else spans.in_digits(part)
        clause = _CLAUSE_END.split(in_digits, maxsplit=1)[0]
        if not spans.numbers_in(spans.first_formula(clause)):
            return None
        result = spans.right_side(clause)
        formula = spans.first_formula(result)
        number = next((each[0] for each in spans.numbers_in(result)), None)
        if number and len(number) > len(formula):  # As "12 thousand" is.
            return number
        is_range = re.fullmatch(r"\d+-\d+", formula)
        if spans.is_expression(formula) and not is_range and "^" not in formula[-3:]:
            return formula
        return number

    def _formula(self, stretch: str) -> str | None:
        """The stretch, or what it ends up equal to, if that is more than a number."""
        formula = stretch if self._wants_equation else spans.right_side(stretch)
        is_wanted = self._wants_formula and (spans.is_expression(formula) or _TERM.fullmatch(formula))
        return formula if is_wanted or spans.is_algebra(formula) else None


def last_value(reading: OpenReading, reply: str) -> str | None:
    """The rule `last-number`."""
    span = spans.last_number(spans.without_latex_text(folded(reply)))
    return reading.name_of(span) if span else None


def as_expression(target: str) -> str | None:
    """The number or formula that a target is, without any dollar signs or box around it."""
    text = plain(target).strip()
    text = next((content for _, content in boxes(text)), text)
    if text[:1].isdecimal():  # Drop a unit.
        text = re.sub(r"\\text ?\{ ?[a-zA-Z ]+\}(?:\^\d)?\Z", "", text)
    text = re.sub(r"\A(?:\$+|\\[(\[])(.+?)(?:\$+|\\[)\]])\Z", r"\1", text[: 2 * STATEMENT_LENGTH])
    text = spans.without_latex_text(text).strip().rstrip(".")
    return text if spans.is_expression(text) or re.fullmatch("[a-z]", text) else None
