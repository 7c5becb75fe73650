"""The lines that all prompts have in common, such as worked examples, which say nothing about any one."""

from collections.abc import Sequence
from os.path import commonprefix
from typing import NamedTuple, Self

from kdps.report.blocks import Span


class Frame(NamedTuple):
    """The whole lines that every prompt begins with, and those that it ends with."""

    start: str
    end: str

    @classmethod
    def of(cls, prompts: Sequence[str]) -> Self:
        if not prompts or min(prompts) == max(prompts):
            return cls("", "")
        start = "".join(commonprefix(prompts).rpartition("\n")[:2])  # noqa: RUF071 - These are no paths.
        end = _from_next_line_break(prompts[0][len(start) :])
        for prompt in prompts:
            while not prompt.endswith(end, len(start)):
                end = _from_next_line_break(end[1:])
        return cls(start, end)

    def inside(self, prompt: str) -> str:
        return prompt.removeprefix(self.start).removesuffix(self.end)

    def spans(self, text: str) -> list[str | Span]:
        """A prompt, or a part of one, with the shared lines set apart."""
        start = self.start if text.startswith(self.start) else ""
        end = self.end if text.endswith(self.end, len(start)) else ""
        own = text[len(start) : len(text) - len(end)]
        return [Span(start, "shared"), own, Span(end, "shared")]


def _from_next_line_break(text: str) -> str:
    return "".join(text.partition("\n")[1:])
