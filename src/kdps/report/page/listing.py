"""The table of a page, with its filters and a card for each row."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from kdps.escaping import visible
from kdps.report.blocks import Block, Sentence
from kdps.report.frames import Frame
from kdps.report.page.content import LONGEST_CELL, Mark, Panel, Tile
from kdps.report.page.encoding import Encoder
from kdps.store.records import Prompt

MOST_ROWS = 5000

T = TypeVar("T")


class Listing(Generic[T]):
    """Counts the marks of all rows. Given an `order`, it keeps only as many as a page holds."""

    def __init__(
        self, rows: Iterable[T], marks: Iterable[Mark], order: Callable[[T], Any] | None = None
    ) -> None:
        self._marks = list(marks)
        self.counts: Counter[str] = Counter()
        self.total = 0
        if order is None:
            self.rows = list(self._counted(rows))
        else:
            self.rows = heapq.nsmallest(MOST_ROWS, self._counted(rows), key=order)

    def tile(self, mark: str, label: str) -> Tile:
        """How many of the rows have that mark."""
        return Tile(f"{self.counts[mark]:,} of {self.total:,}", label)

    def panel(
        self,
        lead: Iterable[Block],
        numbers: Sequence[int],
        prompts: Sequence[Prompt],
        cards: Iterable[Iterable[Block]],
        frame: Frame,
    ) -> Panel:
        """The findings that `lead` a panel, and its rows. It needs their `columns` too."""

        def linked(sentence: Sentence) -> list[int]:
            return [numbers[at] for at in self._passing(sentence.about)] if sentence.about else []

        encoder = Encoder(linked)
        own_lines = (frame.inside(prompt.text) for prompt in prompts)
        return {
            "noun": "prompt",
            "total": self.total,
            "numbers": list(numbers),
            "prompts": [visible(text, LONGEST_CELL, keep_lines=True) for text in own_lines],
            "marks": [
                (mark.name, mark.meaning, mark.tone, self.counts[mark.name], self._passing(mark.test))
                for mark in self._marks
            ],
            "lead": encoder.blocks(lead),
            "cards": [encoder.blocks(card) for card in cards],
            "shared": list(encoder.shared),
        }

    def _counted(self, rows: Iterable[T]) -> Iterator[T]:
        for row in rows:
            self.total += 1
            self.counts.update(mark.name for mark in self._marks if mark.test(row))
            yield row

    def _passing(self, test: Callable[[T], object]) -> list[int]:
        return [at for at, row in enumerate(self.rows) if test(row)]
