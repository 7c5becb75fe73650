"""The answer that a point of a boundary search gives."""

from collections.abc import Hashable

from kdps.store.records import Result


def answer(result: Result) -> Hashable:
    """A value that is equal for results with the same answer."""
    return tuple(result.best_tokens or ()) if result.best_key is None else result.best_key


def wording(result: Result) -> str:
    """The result's answer as text."""
    if result.best is None:
        return "(failed)" if result.error else "(no response found)"
    return result.best if result.best_key is None else result.best_key
