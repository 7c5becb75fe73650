"""The columns that a run exports: the stored ones that apply to it, derived ones, and the input's."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import cast

import pyarrow as pa

from kdps.options.groups import Thresholds
from kdps.runner.question import Question
from kdps.runner.record import Record, ReplyRecord
from kdps.store.export import Records
from kdps.store.manifest import Manifest
from kdps.store.prompt_table import PromptTable
from kdps.store.records import RaceResult, Result
from kdps.store.replies import ReplyRow
from kdps.store.tables import schema_of
from kdps.theory.strata import Stratum, stratum

COMMON = (
    "index", "prompt", "status", "gap", "potential", "gap_low", "gap_high", "best", "best_tokens", "best_logprob",
    "best_ending", "runner_up", "runner_up_tokens", "runner_up_logprob", "fork", "fork_prefix", "fork_best",
    "fork_runner_up", "nodes", "note", "error",
)  # fmt: skip
# These may join a run's columns at any time, so no input column gets their names.
_LATER = ("stratum", "x", "y")


def stratum_of(result: Result, epsilon: float, manifest: Manifest) -> Stratum | None:
    if result.error:
        return None
    if not isinstance(result, RaceResult):
        return stratum(None, None, epsilon, manifest.tolerance)  # It has no runner-up.
    return stratum(result.gap_low, result.gap_high, epsilon, manifest.tolerance)


class Columns:
    """Turns a run's results into records, each with the keys `names`."""

    def __init__(
        self,
        question: Question[Result],
        prompts: PromptTable,
        coordinates: Mapping[int, tuple[float, float]],
        thresholds: Thresholds,
    ) -> None:
        self._question = question
        self._prompts = prompts
        self._coordinates = coordinates
        self._thresholds = thresholds
        self._epsilon = question.epsilon(thresholds.epsilon)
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
        every = pa.unify_schemas([schema_of(RaceResult), schema_of(self._question.result_type)])
        stored = [each for each in every if each.name in self._own]
        return pa.schema([*stored, ("prompt", pa.string())])

    def record(self, result: Result) -> Record:
        prompt = self._prompts[result.index]
        values = {"prompt": prompt.text, **self._question.derived(result, self._thresholds)}
        values.update(zip("xy", self._coordinates.get(result.index, ()), strict=False))
        if self._epsilon is not None:
            values["stratum"] = stratum_of(result, self._epsilon, self._question.manifest)
        own = {name: values.get(name, getattr(result, name, None)) for name in self._own}
        return cast(Record, own | {new: prompt.columns.get(name) for name, new in self._inputs.items()})


def reply_records(
    prompts: PromptTable, stored: Callable[[], Iterable[tuple[Result, list[ReplyRow]]]]
) -> Records:
    """The table of replies, from each result's stored rows."""

    def rows() -> Iterator[ReplyRecord]:
        for result, own in stored():
            text = prompts[result.index].text
            for row in own:
                calls = row["tool_calls"] and json.loads(row["tool_calls"])
                yield cast(ReplyRecord, {"index": result.index, **row, "tool_calls": calls, "prompt": text})

    known = [each for each in schema_of(ReplyRow) if each.name != "tool_calls"]
    schema = pa.schema([*known, ("index", pa.int64()), ("prompt", pa.string())])
    return Records(list(ReplyRecord.__annotations__), rows, schema)


def _renamed(names: Sequence[str], ours: set[str]) -> dict[str, str]:
    """The exported name of each input column: its own, unless one of ours has that."""
    taken = ours | set(names)
    exported = {}
    for name in dict.fromkeys(names):
        new = name
        while name in ours and new in taken:
            new = f"input_{new}"
        taken.add(new)
        exported[name] = new
    return exported
