"""A run's record. `make types` writes this file from the questions' results."""

from typing import Literal, TypedDict

from kdps.questions.diff_result import Reply
from kdps.questions.flip_result import KindTally, MadeEdit, Mark, WordEffect
from kdps.questions.odds_result import AnswerOdds
from kdps.questions.responses import KeyShare, Rung
from kdps.questions.trace_result import Position


class Record(TypedDict, total=False):
    """One prompt's exported columns. It also has the input's own, which `get` reads."""

    prompt: str
    index: int
    status: Literal["exact", "bounded", "error"]
    gap: float | None
    potential: float | None
    gap_low: float | None
    gap_high: float | None
    best: str | None
    best_tokens: list[int] | None
    best_logprob: float | None
    best_ending: str | None
    runner_up: str | None
    runner_up_tokens: list[int] | None
    runner_up_logprob: float | None
    fork: int | None
    fork_prefix: str | None
    fork_best: str | None
    fork_runner_up: str | None
    nodes: int
    budget: int | None
    note: str | None
    error: str | None
    best_key: str | None
    runner_up_key: str | None
    correct: bool | None
    margin: float | None
    margin_proven: bool | None
    thought: str | None
    thought_tokens: list[int] | None
    thought_cut_off: bool | None
    stratum: Literal["well", "isohypse", "barrier", "undecided"] | None
    x: float | None
    y: float | None
    answers: list[AnswerOdds] | None
    leader: Literal["proven", "likely", "open"] | None
    no_answer: float | None
    cut_off: float | None
    unassigned: float | None
    other_high: float | None
    entropy: float | None
    width: float | None
    draws: int | None
    p_right: float | None
    p_right_low: float | None
    p_right_high: float | None
    choice_logprobs: list[float] | None
    above_threshold: bool | None
    choice_mass: float | None
    first: Reply | None
    rival: Reply | None
    differs: bool | None
    cut_short: bool | None
    same_prompt: bool | None
    part: int | None
    part_gap: float | None
    agreeing: int | None
    kl: list[float] | None
    kl_is_bound: bool | None
    verdict: Literal["broken", "fixed", "changed", "differs", "same", "failed"]
    flip_prompt: str | None
    flip_best: str | None
    flip_key: str | None
    flip_label: str | None
    flip_cut_off: bool | None
    flip_edits: list[MadeEdit] | None
    flip_marks: list[Mark] | None
    flip_share: float | None
    tried: int | None
    too_close: int | None
    kinds: list[KindTally] | None
    words: list[WordEffect] | None
    flip_correct: bool | None
    always_correct: bool | None
    ever_correct: bool | None
    best_count: int | None
    key_shares: list[KeyShare] | None
    r_k: float | None
    r_k_local: float | None
    ladder: list[Rung] | None
    best_chance: float | None
    near_chance: float | None
    epsilon_tail: float | None
    theorem_4_6: float | None
    theorem_4_6_confidence: float | None
    theorem_4_7: float | None
    corollary_4_8: float | None
    local_bound: float | None
    local_confidence: float | None
    k_needed: int | None
    response: str | None
    response_tokens: list[int] | None
    position: int | None
    trace: list[Position] | None
    answer: str | None
    answer_gap: float | None
    answer_position: int | None
    rival_answer: str | None
    rival_response: str | None
    rival_cut_off: bool | None
    probed: int | None
    level: str
