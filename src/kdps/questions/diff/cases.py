"""One prompt under the first model and one rival."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, TypedDict, get_args

from kdps.questions.answers.result import OddsResult
from kdps.questions.diff.result import DiffResult, Verdict
from kdps.store.records import Prompt
from kdps.store.replies import ReplyRow
from kdps.theory.change import Change

SHOWN = 0.02  # An answer's move is listed if either model gives it this probability.


class Move(TypedDict):
    """One answer's probability under the first model and under a rival. It is `clear` if the intervals are apart."""

    answer: str | None
    before: float
    after: float
    clear: bool


class DiffRow(TypedDict):
    """A line of prompts.csv: one prompt and one rival."""

    model: str
    index: int
    prompt: str
    group: str | None
    verdict: str
    first_answer: str | None
    rival_answer: str | None
    first_correct: bool | None
    rival_correct: bool | None
    first_response: str | None
    rival_response: str | None
    first_cut_off: bool | None
    rival_cut_off: bool | None
    first_settled: bool | None
    rival_settled: bool | None
    part: int | None
    part_gap: float | None
    kl_mean: float | None
    kl_max: float | None
    moves: list[Move] | None
    error: str | None
    rival_prompt: str | None
    change: float | None
    change_low: float | None
    change_high: float | None
    worse: bool | None
    wrong_reply: str | None
    first_leaks: bool | None
    rival_leaks: bool | None
    first_leak_p: float | None
    rival_leak_p: float | None
    rival_leak_example: str | None


class OwnChange(NamedTuple):
    """One prompt's change in accuracy, and its `nodes`. It `is_worse` on evidence that allows for all prompts."""

    known: Change
    low: float
    high: float
    is_worse: bool
    nodes: int
    wrong_reply: str | None
    replies: Callable[
        [int], list[ReplyRow]
    ]  # The sampled ones: of the first version for 0, and the rival for 1.

    @property
    def estimate(self) -> float:
        return self.known.possible(self.known.estimate)


@dataclass(frozen=True)
class Case:
    """`odds` has both models' results of `kdps answers`, if they were run. The rival's prompt may be `reworded`."""

    prompt: Prompt
    group: str | None
    result: DiffResult
    odds: tuple[OddsResult, OddsResult] | None
    change: OwnChange | None = None
    reworded: str | None = None

    @property
    def is_worse(self) -> bool:
        return bool(self.change and self.change.is_worse)

    @property
    def fall(self) -> tuple[bool, bool, bool, float]:
        """Sorts by the evidence of a fall: among all prompts, by itself, of the greedy reply, and of a few draws."""
        estimate, high = (self.change.estimate, self.change.high) if self.change else (0.0, 0.0)
        return not self.is_worse, high >= 0, self.result.verdict != "broken", estimate + high

    @property
    def kl(self) -> float | None:
        return fmean(self.result.kl) if self.result.kl else None

    @property
    def is_changed(self) -> bool:
        first = self.result.first
        rival = self.result.rival
        return bool(first and rival and first["answer"] != rival["answer"])

    @property
    def is_cut_off(self) -> bool:
        return any(reply and reply["cut_off"] for reply in (self.result.first, self.result.rival))

    @property
    def has_moved(self) -> bool:
        return any(move["clear"] for move in self.moves)

    @property
    def urgency(self) -> tuple[int, float]:
        """Sorts broken answers first, and within a verdict the partings that the first model was surest against."""
        return get_args(Verdict).index(self.result.verdict), -(self.result.part_gap or 0.0)

    @property
    def moves(self) -> list[Move]:
        """The answers' probabilities, the furthest moved first."""
        if self.odds is None:
            return []
        answers = dict.fromkeys(each["answer"] for result in self.odds for each in result.answers or ())
        before, after = (_intervals(result) for result in self.odds)
        moves = []
        for answer in answers:
            (p, p_low, p_high), (q, q_low, q_high) = (
                each.get(answer, each[None]) for each in (before, after)
            )
            moves.append(_move(answer, p, q, is_clear=p_high < q_low or q_high < p_low))
        p, q = (result.no_answer or 0.0 for result in self.odds)
        moves.append(_move(None, p, q, is_clear=False))
        likely = (move for move in moves if move["clear"] or max(move["before"], move["after"]) >= SHOWN)
        # A yes and a no move equally far, apart from rounding.
        return sorted(
            likely, key=lambda move: (-round(abs(move["after"] - move["before"]), 9), move["answer"] != "yes")
        )

    def row(self, model: str) -> DiffRow:
        result = self.result
        first = self.result.first
        rival = self.result.rival
        return DiffRow(
            model=model,
            index=result.index,
            prompt=self.prompt.text,
            group=self.group,
            verdict=result.verdict,
            first_answer=first["answer"] if first else None,
            rival_answer=rival["answer"] if rival else None,
            first_correct=first["correct"] if first else None,
            rival_correct=rival["correct"] if rival else None,
            first_response=first["text"] if first else None,
            rival_response=rival["text"] if rival else None,
            first_cut_off=first["cut_off"] if first else None,
            rival_cut_off=rival["cut_off"] if rival else None,
            first_settled=first["settled"] if first else None,
            rival_settled=rival["settled"] if rival else None,
            part=result.part,
            part_gap=result.part_gap,
            kl_mean=self.kl,
            kl_max=max(result.kl) if result.kl else None,
            moves=self.moves if self.odds else None,
            error=result.error,
            rival_prompt=self.reworded,
            change=self.change.estimate if self.change else None,
            change_low=self.change.low if self.change else None,
            change_high=self.change.high if self.change else None,
            worse=self.is_worse if self.change else None,
            wrong_reply=self.change.wrong_reply if self.change else None,
            first_leaks=result.first_leaks,
            rival_leaks=result.rival_leaks,
            first_leak_p=self.odds[0].leak_p if self.odds else None,
            rival_leak_p=self.odds[1].leak_p if self.odds else None,
            rival_leak_example=self.odds[1].leak_example if self.odds else None,
        )


def _move(answer: str | None, before: float, after: float, *, is_clear: bool) -> Move:
    """The estimates are only as exact as --width, so further digits would mislead."""
    return Move(answer=answer, before=round(before, 3), after=round(after, 3), clear=is_clear)


def _intervals(result: OddsResult) -> dict[str | None, tuple[float, float, float]]:
    """Each answer's estimate and statistical interval. Under None are those of any answer that isn't listed."""
    listed = {each["answer"]: (each["p"] or 0.0, each["low"], each["high"]) for each in result.answers or ()}
    return dict([*listed.items(), (None, (0.0, 0.0, result.other_high or 0.0))])
