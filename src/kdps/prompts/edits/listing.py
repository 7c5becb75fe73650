"""The labelled list of a row's choices, and its edits."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from string import ascii_uppercase
from typing import NamedTuple

from kdps.prompts.edits.edit import Change, Edit

_FORMS = ("{}. ", "{}) ", "({}) ", "{}: ")  # The first is the one that a template gets.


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
        for order in _orders(len(self.texts)):
            changes = (
                Change(*bodies[at], self.texts[choice]) for at, choice in enumerate(order) if choice != at
            )
            yield Edit("order", tuple(changes), order=order)
        for form, labels in self._styles():
            changes = (Change(*head, form.format(label)) for head, label in zip(heads, labels, strict=True))
            yield Edit("labels", tuple(changes), labels=labels)

    def _styles(self) -> list[tuple[str, tuple[str, ...]]]:
        """The same labels in other brackets, and other labels in the same."""
        own, capitals = tuple(self.labels), letters(len(self.labels))
        others = dict.fromkeys([capitals, tuple(map(str.lower, capitals)), _numbers(len(own))])
        return [(form, own) for form in _FORMS[1:]] + [(_FORMS[0], each) for each in others if each != own]


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(str(at + 1) for at in range(count))


def _orders(count: int) -> list[tuple[int, ...]]:
    """Each rotation, the reverse, and each swap of two."""
    own = tuple(range(count))
    rotations = [own[at:] + own[:at] for at in own[1:]]
    swaps = [tuple({a: b, b: a}.get(at, at) for at in own) for a, b in combinations(own, 2)]
    return list(dict.fromkeys([*rotations, own[::-1], *swaps]))
