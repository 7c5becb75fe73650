"""Rules, which turn a response's text into its answer."""

import re
import unicodedata
from collections.abc import Callable
from typing import TypeAlias

Rule: TypeAlias = Callable[[str], str | None]
"""Gives the answer in a text, or None if it has none."""

NO_MATCH = "(no match)"
_IN_NUMBER = re.compile(r"(?<=\d)[./:-](?=\d)|(?<!\w)[-.](?=\d)")


def rule_named(name: str) -> Rule:
    """The rule `normalized`, or that of a regular expression: its first match, or that match's group `key`."""
    if name == "normalized":
        return normalized
    pattern = re.compile(name)
    group: str | int = "key" if "key" in pattern.groupindex else 0
    return lambda text: match[group] if (match := pattern.search(text)) else None


def key_of(answer: str | None) -> str:
    """The name under which an answer is stored. Responses without an answer share one, and are one rival."""
    return NO_MATCH if answer is None else answer


def normalized(text: str) -> str:
    """The text with case, spacing and punctuation folded. A number keeps its sign and point: 3.5 is not 35."""
    text = unicodedata.normalize("NFKC", text).casefold()
    numeric = {match.start() for match in _IN_NUMBER.finditer(text)}
    kept = (c for at, c in enumerate(text) if at in numeric or not unicodedata.category(c).startswith("P"))
    return " ".join("".join(kept).split())
