"""Folds the differences of wording that change no meaning: the rule `normalized`."""

import re
import unicodedata
from functools import lru_cache

from kdps.grading.folding import WORD_PART, folded, plain

DIGITS = rf"\d{{1,3}}(?:,\d{{3}}){{1,20}}(?![\d,]\d|\d)(?:\.\d+)?|\d++(?:\.\d+)?|(?<!{WORD_PART}|\.)\.\d+"
CURRENCY = r"\\?[$€£¥₹]"
_NUMBER = re.compile(
    rf"(?P<sign>[-+])?(?:{CURRENCY} ?(?P<inner>-)?)?(?P<digits>{DIGITS}) ?(?:\\?%|{CURRENCY})?"
)
_NUMBER_IN_TEXT = re.compile(rf"(?<!{WORD_PART}|[.,])(?:{DIGITS})(?![.,]?\d)")
_OPENING = re.compile(r"""(?:[\s"'`*_«¿¡,:;—]|\.(?!\w)|- )*+""")
# Read backwards from the end. The star of A* stays.
_CLOSING = re.compile(r"""(?:[\s"'`_».,:;!?—。、]|\*{2,}|\*(?![^\W\d]))*+""")
_ENCLOSED = re.compile(r"\(([^()\[\],]+)\)|\[([^()\[\],]+)\]|\(?(\w)\)")
# Inside the text: pauses between words, quotation marks, and the points and hyphens within a name.
_SILENT = re.compile(
    r"""(?<=[^\W\d])[.,:;!?]++(?=\s)|(?<=\d)[.,;](?=\s[^\W\d])|"|(?<=[^\W\d])['.](?=[^\W\d])"""
)
_HYPHEN = re.compile(r"(?<=[^\W\d]{2})-(?=[^\W\d]{2})")
_SPACED_SIGN = re.compile(r" ?([-+*/=<>^,()\[\]{}]) ?")
_NOT_OF_THE_STEM = re.compile(r"[\W_0]+")


@lru_cache(maxsize=2**14)
def normalized(text: str) -> str:
    """The text with case, spacing and surrounding punctuation folded, and numbers by their value.

    What changes the meaning stays: signs, operators, brackets, separators within numbers, and the #
    of C#.
    """
    text = " ".join(folded(text).casefold().split())
    core = text
    while (inner := _unwrapped(core)) != core:
        core = inner
    number = plain_number(core)
    if number:
        return number
    core = with_plain_numbers(_HYPHEN.sub("", _SILENT.sub("", core)))
    return _SPACED_SIGN.sub(r"\1", core) or text  # Mere punctuation is an answer of its own.


def stem(text: str) -> str:
    """The letters and digits that `normalized` never drops, folded.

    A text's stem is that of its answer, and begins the stem of every longer text.
    """
    if text.isascii():  # A proof asks for hundreds of stems at each node.
        return _NOT_OF_THE_STEM.sub("", text.lower())
    letters = unicodedata.normalize("NFKD", plain(plain(text).casefold()))
    return _NOT_OF_THE_STEM.sub("", letters.casefold())


def plain_number(text: str) -> str | None:
    """The value of a text that is one decimal number, with any sign, currency or % sign."""
    number = _NUMBER.fullmatch(text)
    if number is None:
        return None
    digits = _decimal(number["digits"].lstrip("0,"))
    is_negative = "-" in (number["sign"], number["inner"]) and digits != "0"
    return f"-{digits}" if is_negative else digits


def with_plain_numbers(text: str) -> str:
    """The text with 4800 for 4,800.00. Leading zeros stay: 12:05 is not 12:5."""
    return _NUMBER_IN_TEXT.sub(lambda match: _decimal(match[0]), text)


def _unwrapped(text: str) -> str:
    """Strip one layer of surrounding punctuation. Brackets around a list, as in (1,2), stay."""
    enclosed = _ENCLOSED.fullmatch(text.rstrip(". "))
    if enclosed:
        return enclosed[enclosed.lastindex or 0]
    return _CLOSING.sub("", _OPENING.sub("", text, count=1)[::-1], count=1)[::-1]


def _decimal(digits: str) -> str:
    whole, _, fraction = digits.replace(",", "").partition(".")
    return f"{whole or 0}.{fraction.rstrip('0')}".rstrip(".")
