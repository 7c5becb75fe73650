"""The findings of `kdps diff`, as `--json` prints them. docs/diff.md defines each entry."""

from typing import TypedDict


class Kl(TypedDict):
    mean: float
    se: float | None
    median: float
    p99: float
    max: float
    lower_bound: bool


class Odds(TypedDict):
    moved: int
    mean_move: float
    p_right_before: float | None
    p_right_after: float | None


class Figures(TypedDict):
    """One model against the first, on all prompts or on one group of them."""

    prompts: int
    failed: int
    differ: int
    changed: int
    unanswered: int
    cut_off: int
    right_before: int | None
    right_after: int | None
    fixed: int | None
    broken: int | None
    p_value: float | None
    top_agreement: float | None
    kl: Kl | None
    odds: Odds | None


class ModelFigures(Figures):
    model: str
    runs_as: str
    weight_bytes: int | None
    groups: dict[str, Figures]


class RivalFigures(ModelFigures):
    warnings: list[str]
    passed: bool | None  # None without a limit.
    reasons: list[str]
    read_first: list[int]


class DiffSummary(TypedDict):
    model: str
    answer: str | None
    rule: str | None
    by: str | None
    limits: dict[str, float]
    passed: bool | None
    noise: ModelFigures
    comparisons: list[RivalFigures]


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
    part: int | None
    part_gap: float | None
    kl_mean: float | None
    kl_max: float | None
    moves: list[Move] | None
    error: str | None
