"""What goes into a run, and what comes out of it."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias, TypedDict

Messages: TypeAlias = list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Prompt:
    """Text, or chat `messages` whose last turn is `text`, with the other columns of its input row."""

    text: str
    messages: Messages | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)

    def identity(self, columns: Sequence[str] = ()) -> str:
        """Equal for prompts that get the same result, if that depends on these columns."""
        content = self.text if self.messages is None else self.messages
        return json.dumps([content, *map(self.columns.get, columns)], sort_keys=True, default=str)


def digest(prompts: Iterable[Prompt], columns: Sequence[str]) -> str:
    sha = hashlib.sha256()
    for prompt in prompts:
        sha.update(prompt.identity(columns).encode() + b"\n")
    return sha.hexdigest()


class KeyShare(TypedDict):
    key: str
    share: float
    low: float
    high: float


class Rung(TypedDict):
    k: int
    gap: float | None
    best_logprob: float | None
    r_k: float | None
    r_k_local: float | None


class Position(TypedDict):
    text: str  # Of the token that the response has here.
    gap: float | None
    proven: bool
    best: str | None
    runner_up: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """One prompt's outcome. docs/run-format.md describes the fields, which are the exported columns."""

    index: int
    status: Literal["exact", "bounded", "error"]
    gap: float | None = None
    potential: float | None = None
    gap_low: float | None = None
    gap_high: float | None = None
    best: str | None = None
    best_tokens: list[int] | None = None
    best_logprob: float | None = None
    best_ending: str | None = None
    best_count: int | None = None
    runner_up: str | None = None
    runner_up_tokens: list[int] | None = None
    runner_up_logprob: float | None = None
    fork: int | None = None
    fork_prefix: str | None = None
    fork_best: str | None = None
    fork_runner_up: str | None = None
    nodes: int = 0
    budget: int | None = None
    note: str | None = None
    error: str | None = None

    best_key: str | None = None
    runner_up_key: str | None = None
    key_shares: list[KeyShare] | None = None
    choice_mass: float | None = None
    correct: bool | None = None
    margin: float | None = None
    margin_proven: bool | None = None
    r_k: float | None = None
    r_k_local: float | None = None
    ladder: list[Rung] | None = None
    best_chance: float | None = None
    near_chance: float | None = None
    response: str | None = None
    response_tokens: list[int] | None = None
    position: int | None = None
    trace: list[Position] | None = None


RESULT_COLUMNS = tuple(spec.name for spec in fields(Result))
