"""Folds the differences of wording that change no meaning."""

import re
import unicodedata
from functools import lru_cache

_DIGITS = r"\d{1,3}(?:,\d{3})+(?![\d,]\d|\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+"
_CURRENCY = "[$€£¥₹]"
# A sign counts only where no word or bracket ends before it: 3-4 is a range, and x-1 a difference.
_NUMBER = re.compile(rf"(?:(?<![\w)\]])(?P<sign>[-+]))?(?:{_CURRENCY} ?(?P<inner>-)?)?(?P<digits>{_DIGITS})")
_WHOLE_NUMBER = re.compile(rf"{_NUMBER.pattern} ?(?:%|{_CURRENCY})?")
_NUMBER_IN_TEXT = re.compile(rf"(?<![\w.,])(?:{_DIGITS})(?![.,]?\d)")
_PLAIN = str.maketrans({"−": "-", "–": "-", "‑": "-", "‐": "-", "’": "'", "‘": "'", "“": '"', "”": '"'})
_OPENING = r"""[\s"'`*_«„¿¡,:;…—]|\.(?!\w)|- """
_CLOSING = r"""[\s"'`_».,:;!?…—。、]|(?<![^\W\d])\*|\*\*"""
_EDGES = re.compile(rf"\A(?:{_OPENING})+|(?:{_CLOSING})+\Z")
_ENCLOSED = re.compile(r"\(([^()\[\],]+)\)|\[([^()\[\],]+)\]|\*+([^*]+)\*+|\(?(\w)\)")
# Inside the text: pauses between words, quotation marks, and the points and hyphens within a name.
_SILENT = re.compile(
    r"""(?<=[^\W\d])[.,:;!?]+(?=\s)|(?<=\d)[.,;](?=\s[^\W\d])|"|(?<=[^\W\d])['.](?=[^\W\d])|\*\*(?!\d)"""
)
_HYPHEN = re.compile(r"(?<=[^\W\d]{2})-(?=[^\W\d]{2})")
_SPACED_SIGN = re.compile(r" ?([-+*/=<>^,()\[\]{}]) ?")
_NOT_OF_THE_STEM = re.compile(r"[\W_0]+")


@lru_cache(maxsize=2**14)
def normalized(text: str) -> str:
    """The text with case, spacing and surrounding punctuation folded, and numbers by their value.

    What changes the meaning stays: signs, operators, brackets, separators within numbers, and the # of C#.
    """
    text = " ".join(_plain(text).casefold().split())
    core = text
    while (inner := _unwrapped(core)) != core:
        core = inner
    if number := _WHOLE_NUMBER.fullmatch(core):
        return _value(number)
    core = _HYPHEN.sub("", _SILENT.sub("", core))
    core = _NUMBER_IN_TEXT.sub(lambda match: _decimal(match[0]), core)
    return _SPACED_SIGN.sub(r"\1", core) or text  # Mere punctuation is an answer of its own.


def stem(text: str) -> str:
    """The letters and digits that `normalized` never drops, folded.

    A text's stem is that of its answer, and begins the stem of every longer text.
    """
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return _NOT_OF_THE_STEM.sub("", folded)


def last_number(text: str) -> str | None:
    """The value of the last number in the text."""
    numbers = list(_NUMBER.finditer(_plain(text)))
    return _value(numbers[-1]) if numbers else None


def _plain(text: str) -> str:
    """The text with typographic variants as their usual characters. 2² and ½ are left, or 2² would be 22."""
    kept = re.split("([²³¹⁰-ⁿ¼-¾⅐-⅞])", text)
    return "".join(
        part if at % 2 else unicodedata.normalize("NFKC", part) for at, part in enumerate(kept)
    ).translate(_PLAIN)


def _unwrapped(text: str) -> str:
    """The text without one layer of surrounding punctuation. Brackets around a list, as in (1,2), stay."""
    if enclosed := _ENCLOSED.fullmatch(text.rstrip(". ")):
        return enclosed[enclosed.lastindex or 0]
    return _EDGES.sub("", text)


def _value(number: re.Match[str]) -> str:
    digits = _decimal(number["digits"], as_value=True)
    return f"-{digits}" if "-" in (number["sign"], number["inner"]) and digits != "0" else digits


def _decimal(digits: str, *, as_value: bool = False) -> str:
    """The number without separators or needless zeros. Within a text, leading zeros stay: 12:05 is not 12:5."""
    whole, _, fraction = digits.replace(",", "").partition(".")
    whole = (whole.lstrip("0") if as_value else whole) or "0"
    return f"{whole}.{fraction.rstrip('0')}".rstrip(".")
