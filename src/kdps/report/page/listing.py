"""The table of a page, with its filters and a card for each row."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from kdps.escaping import visible
from kdps.options.parsing import function_of
from kdps.report.frames import Frame
from kdps.report.page.content import LONGEST_CELL, Mark, Panel, Part, Span, as_text
from kdps.store.records import Prompt

MOST_ROWS = 5000
WORTH_SHARING = 80  # Characters.

T = TypeVar("T")


class Listing:
    """Collects what the rows of one table have in common, so that the page holds it once."""

    def __init__(self, marks: Sequence[Mark], frame: Frame) -> None:
        self._marks, self._frame = marks, frame
        self._shared: dict[str, int] = {}
        self._counts: Counter[str] = Counter()
        self.total = 0

    def count(self, rows: Iterable[T]) -> Iterator[T]:
        """The rows, whose marks are counted as they pass."""
        for row in rows:
            self.total += 1
            self._counts.update(mark.name for mark in self._marks if mark.test(row))
            yield row

    def first(self, rows: Iterable[T], order: Callable[[T], Any]) -> list[T]:
        """As many as a page holds. All are counted."""
        return heapq.nsmallest(MOST_ROWS, self.count(rows), key=order)

    def marked(self, name: str) -> int:
        return self._counts[name]

    def shared(self, text: str) -> Span:
        return text if len(text) < WORTH_SHARING else self._shared.setdefault(text, len(self._shared))

    def framed(self, text: str) -> list[Span]:
        """A prompt's text, with the lines that all prompts share apart."""
        start, end = self._frame
        start = start if text.startswith(start) else ""
        end = end if text.endswith(end, len(start)) else ""
        return [self.shared(start), text[len(start) : len(text) - len(end)], self.shared(end)]

    def prompt_parts(self, prompt: Prompt) -> Iterator[Part]:
        """The prompt, after its tools and earlier turns."""
        if prompt.tools:
            yield Part("Tools", [self.shared(", ".join(function_of(tool)["name"] for tool in prompt.tools))])
        for turn in (prompt.messages or [])[:-1]:
            text = turn["content"] or as_text(dict(turn).get("tool_calls")) or ""
            yield Part(f"Earlier turn: {turn['role']}", [self.shared(text)])
        yield Part("Prompt", self.framed(prompt.text))

    def panel(
        self,
        rows: Sequence[object],
        numbers: Sequence[int],
        prompts: Sequence[Prompt],
        cards: Iterable[Iterable[Part]],
    ) -> Panel:
        """The rows' part of a panel. They need its `columns` too."""
        return {
            "noun": "prompt",
            "total": self.total,
            "numbers": list(numbers),
            "prompts": [
                visible(self._frame.inside(each.text), LONGEST_CELL, keep_lines=True) for each in prompts
            ],
            "marks": [
                (*mark[:3], self.marked(mark.name), [at for at, row in enumerate(rows) if mark.test(row)])
                for mark in self._marks
            ],
            "cards": [[_trimmed(part) for part in card] for card in cards],
            "shared": list(self._shared),
        }


def _trimmed(part: Part) -> tuple[object, ...]:
    """Without the empty fields at its end, which most parts have."""
    return part[: 1 + max(at for at, field in enumerate(part) if field)]
