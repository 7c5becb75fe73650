"""What the boundary searches ask of a model, and when two results give the same answer."""

from collections.abc import Hashable, Sequence
from typing import Protocol

from kdps.store.records import Result


class Asker(Protocol):
    """A point is a real prompt, or the weights of the anchors."""

    tolerance: float

    def measure(self, points: Sequence[str | tuple[float, ...]]) -> list[Result]: ...

    def leads(
        self, contests: Sequence[tuple[tuple[float, ...], tuple[int, ...], tuple[int, ...]]]
    ) -> list[float]: ...


def answer(result: Result) -> Hashable:
    return tuple(result.best_tokens or ()) if result.best_key is None else result.best_key


def wording(result: Result) -> str:
    if result.best is None:
        return "(failed)" if result.error else "(no response found)"
    return result.best if result.best_key is None else result.best_key
