"""The lines that all prompts have in common, such as worked examples, which say nothing about any one."""

from collections.abc import Sequence
from os.path import commonprefix
from typing import NamedTuple, Self


class Frame(NamedTuple):
    """The whole lines that every prompt begins with, and those that it ends with."""

    start: str
    end: str

    @classmethod
    def of(cls, prompts: Sequence[str]) -> Self:
        if len(set(prompts)) < 2:
            return cls("", "")
        start = "".join(commonprefix(prompts).rpartition("\n")[:2])  # noqa: RUF071 - These are no paths.
        backwards = commonprefix([prompt[len(start) :][::-1] for prompt in prompts])  # noqa: RUF071
        return cls(start, "".join(backwards.rpartition("\n")[:2])[::-1])

    def inside(self, prompt: str) -> str:
        return prompt.removeprefix(self.start).removesuffix(self.end)
