"""How stop strings cut a response's text."""

from collections.abc import Sequence
from functools import lru_cache

from kdps.options.parsing import AfterText


def before_stop(text: str, stops: Sequence[str]) -> str:
    """The text before the first stop string."""
    end = len(text)
    for stop in stops:
        at = text.find(stop, len(text) - len(text.lstrip()) if isinstance(stop, AfterText) else 0)
        if 0 <= at < end:
            end = at
    return text[:end]


def certain_part(text: str, stops: Sequence[str]) -> str:
    """An unfinished text without the end that may yet become a stop string, or a whole character."""
    text = text.rstrip("\ufffd")
    begun = _beginnings(tuple(stops))
    return min(map(text.removesuffix, begun), key=len) if text.endswith(begun) else text


@lru_cache
def _beginnings(stops: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(stop[:length] for stop in stops for length in range(1, len(stop)))
