"""What goes into a run, and what comes out of it."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias

Messages: TypeAlias = list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Prompt:
    """Text, or chat `messages` whose last turn is `text`, with the other columns of its input row."""

    text: str
    messages: Messages | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)

    @property
    def identity(self) -> str:
        """Equal for prompts that a model can't tell apart."""
        return json.dumps(self.text if self.messages is None else self.messages, sort_keys=True)


def digest(prompts: Iterable[Prompt]) -> str:
    sha = hashlib.sha256()
    for prompt in prompts:
        sha.update(prompt.identity.encode() + b"\n")
    return sha.hexdigest()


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


RESULT_COLUMNS = tuple(spec.name for spec in fields(Result))
