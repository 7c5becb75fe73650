"""What `kdps trace` stores for a prompt."""

from dataclasses import dataclass
from typing import TypedDict

from kdps.store.records import RaceResult


class Position(TypedDict):
    """The race between the two likeliest continuations at one token of the response."""

    text: str  # Of the token that the response has here.
    logprob: float | None  # Of that token.
    gap: float | None
    proven: bool
    best: str | None
    runner_up: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceResult(RaceResult):
    """The fields of `RaceResult` describe the weakest `position`, and those from `answer` on need a rule."""

    response: str | None = None
    response_tokens: list[int] | None = None
    position: int | None = None
    trace: list[Position] | None = None
    answer: str | None = None
    answer_gap: float | None = None
    answer_position: int | None = None
    rival_answer: str | None = None
    rival_response: str | None = None
    rival_cut_off: bool | None = None
    probed: int | None = None
