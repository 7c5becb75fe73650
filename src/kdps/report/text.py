"""Makes users' and models' text safe to show: it must never act on a terminal or reorder a line."""

import re

_HIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str, limit: int | None = None) -> str:
    """Control characters become their escapes, such as \\n. Text over `limit` loses its middle."""
    if limit is not None and len(text) > limit:
        text = f"{text[: limit // 2]} … {text[-(limit // 2 - 3) :]}"
    return _HIDDEN.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
