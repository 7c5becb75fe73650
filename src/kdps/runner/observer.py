"""Whoever follows a measurement."""

from typing import Protocol


class Observer(Protocol):
    def notify(self, message: str) -> None: ...

    def begin(self, total: int, done: int) -> None: ...

    def expect(self, prompts: int) -> None:
        """That many more prompts have joined the run."""

    def advance(self, prompts: int, nodes: int) -> None: ...
