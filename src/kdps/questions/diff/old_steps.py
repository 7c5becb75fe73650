"""The runs under `change/` in a diff of format 1's first releases. They can be opened, and nothing makes them."""

from dataclasses import dataclass
from typing import TypedDict

from kdps.runner.question import Question
from kdps.sources.interface import Plan, Source
from kdps.store.records import Prompt, Result


class _Outcome(TypedDict):
    tokens: list[int]
    outcome: str
    logprob: float
    count: int


class _OpenPart(TypedDict):
    prefix: list[int]
    mass: float
    share: float
    listed: list[int]


@dataclass(frozen=True, slots=True, kw_only=True)
class StepResult(Result):
    replies: list[_Outcome] | None = None
    open: list[_OpenPart] | None = None
    dust: float | None = None
    scores: list[float] | None = None
    wrong_reply: str | None = None


class OldStep(Question[StepResult]):
    result_type = StepResult

    def plan(self, source: Source, prompt: Prompt) -> Plan[StepResult]:
        raise TypeError("Such a run is only read.")

    def columns(self) -> list[str]:
        return ["replies", "scores"]
