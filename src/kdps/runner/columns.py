"""The columns that a run exports: the stored ones that apply to it, derived ones, and the input's."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, cast

import pyarrow as pa

from kdps.options.groups import Thresholds
from kdps.runner.question import Question
from kdps.store.manifest import Manifest
from kdps.store.prompt_table import PromptTable
from kdps.store.records import Result
from kdps.store.tables import schema_of
from kdps.theory.strata import Stratum, stratum

Fields: TypeAlias = dict[str, Any]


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
    answers: list[Fields] | None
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
    leak_p: float | None
    leak_low: float | None
    leak_high: float | None
    leak_proven: float | None
    leak_at_most: float | None
    leak_example: str | None
    leak_rough: bool | None
    choice_logprobs: list[float] | None
    above_threshold: bool | None
    choice_mass: float | None
    first: Fields | None
    rival: Fields | None
    differs: bool | None
    cut_short: bool | None
    same_prompt: bool | None
    part: int | None
    part_gap: float | None
    agreeing: int | None
    kl: list[float] | None
    kl_is_bound: bool | None
    first_leaks: bool | None
    rival_leaks: bool | None
    verdict: Literal["broken", "fixed", "changed", "differs", "same", "failed"]
    flip_prompt: str | None
    flip_best: str | None
    flip_key: str | None
    flip_label: str | None
    flip_cut_off: bool | None
    flip_edits: list[Fields] | None
    flip_marks: list[Fields] | None
    flip_share: float | None
    tried: int | None
    too_close: int | None
    kinds: list[Fields] | None
    words: list[Fields] | None
    flip_correct: bool | None
    always_correct: bool | None
    ever_correct: bool | None
    best_count: int | None
    key_shares: list[Fields] | None
    r_k: float | None
    r_k_local: float | None
    ladder: list[Fields] | None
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
    trace: list[Fields] | None
    answer: str | None
    answer_gap: float | None
    answer_position: int | None
    rival_answer: str | None
    rival_response: str | None
    rival_cut_off: bool | None
    probed: int | None
    level: str


COMMON = (
    "index", "prompt", "status", "gap", "potential", "gap_low", "gap_high", "best", "best_tokens", "best_logprob",
    "best_ending", "runner_up", "runner_up_tokens", "runner_up_logprob", "fork", "fork_prefix", "fork_best",
    "fork_runner_up", "nodes", "note", "error",
)  # fmt: skip
# These may join a run's columns at any time, so no input column gets their names.
_LATER = ("stratum", "x", "y")


def stratum_of(result: Result, epsilon: float, manifest: Manifest) -> Stratum | None:
    return None if result.error else stratum(result.gap_low, result.gap_high, epsilon, manifest.tolerance)


class Columns:
    """Turns a run's results into records, each with the keys `names`."""

    def __init__(
        self,
        question: Question[Result],
        prompts: PromptTable,
        coordinates: Mapping[int, tuple[float, float]],
        thresholds: Thresholds,
    ) -> None:
        self._question, self._prompts, self._coordinates = question, prompts, coordinates
        self._thresholds, self._epsilon = thresholds, question.epsilon(thresholds.epsilon)
        self._own = [*COMMON, *question.columns()]
        if question.settings.thinking == "greedy":
            self._own += "thought", "thought_tokens", "thought_cut_off"
        if self._epsilon is not None:
            self._own.append("stratum")
        if coordinates:
            self._own += "x", "y"
        self._inputs = _renamed(prompts.column_names, {*self._own, *_LATER})
        self.names = [*self._own, *self._inputs.values()]

    @property
    def schema(self) -> pa.Schema:
        """The types of those of our columns that have the same in every run."""
        stored = [each for each in schema_of(self._question.result_type) if each.name in self._own]
        return pa.schema([*stored, ("prompt", pa.string())])

    def record(self, result: Result) -> Record:
        prompt = self._prompts[result.index]
        values = {"prompt": prompt.text, **self._question.derived(result, self._thresholds)}
        values.update(zip("xy", self._coordinates.get(result.index, ()), strict=False))
        if self._epsilon is not None:
            values["stratum"] = stratum_of(result, self._epsilon, self._question.manifest)
        own = {name: values.get(name, getattr(result, name, None)) for name in self._own}
        return cast(Record, own | {new: prompt.columns.get(name) for name, new in self._inputs.items()})


def _renamed(names: Sequence[str], ours: set[str]) -> dict[str, str]:
    """The exported name of each input column: its own, unless one of ours has that."""
    taken, exported = ours | set(names), {}
    for name in dict.fromkeys(names):
        new = name
        while name in ours and new in taken:
            new = f"input_{new}"
        taken.add(new)
        exported[name] = new
    return exported
