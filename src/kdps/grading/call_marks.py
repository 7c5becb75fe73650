"""Marks that announce a tool call in any model's format, told by the words in them."""

import re
from collections.abc import Iterator

_TAG = re.compile(
    r"(?<!`)(?:"  # Prose that is about a mark puts it in backticks.
    r"(?P<token><[|｜][\w|｜▁: -]{1,60}>)"
    r"|(?<!\w)<[\w:▁-]{1,40}>|<[\w:▁-]{1,40}>(?=[\w\[{<\n])"  # Not `vector<function_call> calls`.
    r"|(?<![\w\])])\[[A-Z_]{1,40}\]"
    r"|```\w{1,40}\n"
    r")(?!\s*\[\s*\])"  # An empty list calls nothing.
)
_CALL = re.compile(r"(?i:(?:tool|function)[_▁-]call|tool[_-](?:use|code|request))|(?:TOOL|FUNCTION)CALL")
# No ordinary text has a control token, so in one a single word is enough.
_CALL_IN_TOKEN = re.compile(
    r"(?<![a-z])(?:tools?(?=[_▁:])|calls|action|invoke|python)(?![a-z])", re.IGNORECASE
)
_NO_BEGINNING = re.compile(
    r"(?<![a-z])(?:end|suffix|list|responses?|outputs?|results?)(?![a-z])", re.IGNORECASE
)


def call_marks(text: str, start: int = 0) -> Iterator[re.Match[str]]:
    """The marks from `start` on, whether or not kdps can read what follows them."""
    for tag in _TAG.finditer(text, start):
        names_a_call = _CALL.search(tag[0]) or (tag["token"] and _CALL_IN_TOKEN.search(tag[0]))
        if names_a_call and not _NO_BEGINNING.search(tag[0]):
            yield tag
