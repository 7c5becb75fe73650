"""Folds the differences of typography, for every rule and target alike.

A character is folded by what stands before it, and by at most a few characters after it. So most of
an unfinished text folds as it will in the end, and `certainly_folded` gives that part.
"""

import re
import unicodedata
from functools import cache, lru_cache

# Thai, Lao, Burmese, Khmer, Chinese and Japanese put no space between words, and Korean none before
# an ending.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7ff\uf900-\ufaff\U00020000-\U0003ffff"
)
WORD_PART = rf"[^\W{_UNSPACED}]"
"""A pattern for a character that makes one word with its neighbours."""

_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")

SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
FRACTIONS = "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
_USUAL = {
    **dict.fromkeys("‘’‚‛ʼ´", "'"),
    **dict.fromkeys("“”„‟", '"'),
    **dict.fromkeys("‐‑‒–−", "-"),
    **dict.fromkeys("\u00ad\u200b\u2060\ufeff", ""),
    **dict(zip("øØłŁđĐı⁄", "oOlLdDi/", strict=True)),
    **{character: character for character in SUPERSCRIPTS + FRACTIONS},  # Or 2² would be 22.
}
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
# In other scripts, a combining mark makes another letter.
_ACCENTS = re.compile("(?<=[A-Za-zΑ-ω])[\u0300-\u036f]+")
_BETWEEN_THOUSANDS = re.compile(r"(?<=\d)(?:\{,\}|,\\! ?|\\,|[\u00a0\u2009\u202f]| (?=0))(?=\d{3}(?!\d))")
_PAUSE_BETWEEN_NUMBERS = re.compile("(?<=[0-9])，(?=[0-9])")
_WITHIN_A_NUMBER = "0123456789.,{}\\! "
_BETWEEN_WORDS = re.compile(r"[\W_]+")
_MARKS = re.compile(r"\*+|_+")
_OPERAND_END = re.compile(rf"{WORD_PART}(?<!_)|[)\]}}|%]")
_OPERAND_START = re.compile(rf"{WORD_PART}(?<!_)|[(\\]")
_EMPHASISED_START = re.compile(r"""[\w$€£¥₹\\(\[{|"'`*+¿¡√-]""")


def compiled_for(text: str, pattern: str) -> re.Pattern[str]:
    """The pattern, for searching that text. Each `WORD_PART` takes a millisecond to compile, and few texts need it."""
    if _UNSPACED_CHARACTER.search(text):
        return re.compile(pattern)
    return re.compile(pattern.replace(WORD_PART, r"\w"))


@lru_cache(maxsize=2**10)
def folded(text: str) -> str:
    """The text in plain typography, and without Markdown's emphasis."""
    return without_emphasis(plain(text))


def spelling_of(text: str) -> str:
    """The text's letters and digits in lower case, with one space for whatever is between them."""
    return _BETWEEN_WORDS.sub(" ", plain(text).casefold())


def certainly_folded(text: str) -> str:
    """The prefix of the folded text that no more text can change. It never ends within a number."""
    text = plain(text)
    tail = text[len(text.rstrip(_WITHIN_A_NUMBER + "*_")) :]
    digit = re.search(r"\d", tail)
    if digit:
        text = text[: len(text) - len(tail) + digit.start()]
    elif not text[-1:].isascii() or text.endswith(("=", "<", ">")):  # A combining mark may follow.
        text = text[:-1]
    return without_emphasis(text.rstrip("*_"))


def plain(text: str) -> str:
    """Standardise quotes, spaces, hyphens, digits and thousands separators, and drop accents."""
    text = _BETWEEN_THOUSANDS.sub(",", text)
    if text.isascii():
        return text
    text = _PAUSE_BETWEEN_NUMBERS.sub(", ", text)
    text = _NOT_ASCII.sub(lambda match: _usual(match[0]), text)
    return unicodedata.normalize("NFC", _ACCENTS.sub("", text))


def without_emphasis(text: str) -> str:
    """Drop the * and _ that open or close an emphasis. Those of 2*5, A* and snake_case stay."""
    opened = {"*": 0, "_": 0}

    def kept(marks: re.Match[str]) -> str:
        mark = marks[0][0]
        count = len(marks[0])
        before = text[max(marks.start() - 1, 0) : marks.start()]
        after = text[marks.end() : marks.end() + 1]
        ends_bold = min(count, opened[mark]) > 1
        if opened[mark] and before.strip() and (ends_bold or not _OPERAND_START.match(after)):
            opened[mark] = max(opened[mark] - count, 0)
            return ""
        if not _OPERAND_END.match(before) and _EMPHASISED_START.match(after):
            opened[mark] += count
            return ""
        return marks[0]

    return _MARKS.sub(kept, text)


@cache
def _usual(character: str) -> str:
    if character in _USUAL:
        return _USUAL[character]
    if unicodedata.category(character) == "Cs":  # Half of a surrogate pair, from an escape in JSON.
        return "\ufffd"
    if character.isdecimal():
        return str(int(character))
    return "".join(_USUAL.get(part, part) for part in unicodedata.normalize("NFKD", character))
