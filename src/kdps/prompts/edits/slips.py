"""Edits that may change the meaning."""

from collections.abc import Iterator

from kdps.prompts.edits.edit import Edit, Region
from kdps.prompts.edits.harmless import WORD

_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_BESIDE = {
    key: row[at + 1] if row[at + 1 :] else row[at - 1] for row in _KEY_ROWS for at, key in enumerate(row)
}
_BESIDE |= {key.upper(): other.upper() for key, other in _BESIDE.items()}


def typo_edits(region: Region) -> Iterator[Edit]:
    """Each letter left out, doubled, typed after the next, or missed for the key beside it on a QWERTY keyboard."""
    for word in region.find(WORD):
        text = word[0]
        slips = [
            text[:at] + slip
            for at, key in enumerate(text)
            for slip in (
                text[at + 1 :],
                key + text[at:],
                text[at + 1 : at + 2] + key + text[at + 2 :],
                _BESIDE.get(key, key) + text[at + 1 :],
            )
        ]
        for slip in dict.fromkeys(slips):
            if slip not in ("", text):
                yield Edit("typo", (region.change(word.span(), slip),))


def drop_edits(region: Region) -> Iterator[Edit]:
    """Each word or number left out, with the space before it, or else the one after."""
    words = list(region.find(r"( ?)\w+(?:['’.,-]\w+)*(?=( ?))"))
    for word in words if len(words) > 1 else ():
        yield Edit("drop", (region.change((word.start(), word.end() if word[1] else word.end(2)), ""),))
