"""When two responses are the same answer."""

import re
import unicodedata
from collections.abc import Callable

NO_MATCH = "(no match)"
_IN_NUMBER = re.compile(r"(?<=\d)[./:-](?=\d)|(?<!\w)[-.](?=\d)")


def key_function(rule: str) -> Callable[[str], str]:
    """`normalized`, or a regular expression: its first match, or that match's group named `key`."""
    if rule == "normalized":
        return normalized
    pattern = re.compile(rule)
    group: str | int = "key" if "key" in pattern.groupindex else 0

    def key(text: str) -> str:
        match = pattern.search(text)
        return NO_MATCH if match is None or match[group] is None else match[group]

    return key


def normalized(text: str) -> str:
    """Case, spacing and punctuation folded. A number keeps its sign and point: 3.5 is not 35."""
    text = unicodedata.normalize("NFKC", text).casefold()
    numeric = {match.start() for match in _IN_NUMBER.finditer(text)}
    kept = (c for at, c in enumerate(text) if at in numeric or not unicodedata.category(c).startswith("P"))
    return " ".join("".join(kept).split())
