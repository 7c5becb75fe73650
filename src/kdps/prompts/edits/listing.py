"""The labelled list of a row's choices, and its edits."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations
from string import ascii_uppercase
from typing import NamedTuple

from kdps.prompts.edits.edit import Change, Edit

_FORMS = ("{}. ", "{}) ", "({}) ", "{}: ")  # The first is the one that a template gets.
_LOOKS_UP = re.compile(r"(?i)\b(?:the|all|none|both) (?:\w+ )?(?:above|preceding|previous)\b")


def letters(count: int) -> tuple[str, ...]:
    """Labels for that many choices. Past Z they are numbers."""
    return tuple(ascii_uppercase[:count]) if count <= len(ascii_uppercase) else _numbers(count)


class Listing(NamedTuple):
    labels: Sequence[str]
    texts: Sequence[str]

    def __str__(self) -> str:
        return "\n".join(_FORMS[0].format(label) + text for label, text in zip(*self, strict=True))

    def edits(self, start: int) -> Iterator[Edit]:
        """Other orders and labels for the list that begins at `start` of a prompt."""
        heads, bodies = [], []
        for label, text in zip(*self, strict=True):
            middle = start + len(_FORMS[0].format(label))
            heads.append((start, middle))
            bodies.append((middle, middle + len(text)))
            start = middle + len(text) + 1
        movable = self._movable()
        for moved in _orders(movable):
            order = (*moved, *range(movable, len(self.texts)))
            changes = (
                Change(*bodies[at], self.texts[choice]) for at, choice in enumerate(order) if choice != at
            )
            yield Edit("order", tuple(changes), order=order)
        for form, labels in self._styles():
            changes = (Change(*head, form.format(label)) for head, label in zip(heads, labels, strict=True))
            yield Edit("labels", tuple(changes), labels=labels)

    def _movable(self) -> int:
        """How many of the first choices may change places without changing what any choice means."""
        if self._names_labels():
            return 0
        return next((at for at, text in enumerate(self.texts) if _LOOKS_UP.search(text)), len(self.texts))

    def _names_labels(self) -> bool:
        """Whether a choice refers to others by their labels, as "Both A and B" does."""
        label = rf"(?<!\w)\(?(?:{'|'.join(map(re.escape, self.labels))})\)?(?!\w)"
        return any(re.search(rf"(?i){label}\s*(?:,|&|and|n?or)\s*{label}", text) for text in self.texts)

    def _styles(self) -> list[tuple[str, tuple[str, ...]]]:
        """The same labels in other brackets, and other labels in the same."""
        own, capitals = tuple(self.labels), letters(len(self.labels))
        usual = capitals, tuple(map(str.lower, capitals)), _numbers(len(own))
        others = dict.fromkeys(() if self._names_labels() else usual)
        return [(form, own) for form in _FORMS[1:]] + [(_FORMS[0], each) for each in others if each != own]


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(str(at + 1) for at in range(count))


def _orders(count: int) -> list[tuple[int, ...]]:
    """Each rotation, the reverse, and each swap of two."""
    own = tuple(range(count))
    rotations = [own[at:] + own[:at] for at in own[1:]]
    swaps = [tuple({a: b, b: a}.get(at, at) for at in own) for a, b in combinations(own, 2)]
    return [order for order in dict.fromkeys([*rotations, own[::-1], *swaps]) if order != own]
