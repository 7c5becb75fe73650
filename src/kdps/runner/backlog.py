"""The prompts that a run still lacks, and the way of their results into its folder."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from kdps.errors import PromptError
from kdps.escaping import counted
from kdps.runner.order import random_order
from kdps.runner.question import Question
from kdps.sources.interface import Finished, Plan, Planner, Source, Work
from kdps.store.editions import is_outdated
from kdps.store.prompt_table import PromptTable
from kdps.store.records import Prompt, Result
from kdps.store.writer import RunWriter

# A large file's figure waits for the longest reply among its first prompts. So batches fill up only over this many.
RAMP = 600


class Observer(Protocol):
    def notify(self, message: str) -> None: ...

    def begin(self, total: int, done: int) -> None: ...

    def expect(self, prompts: int) -> None:
        """That many more prompts have joined the run."""

    def narrow(self, prompts: int) -> None:
        """Another round begins, in which that many prompts get more draws."""

    def foresee(self, nodes: float) -> None:
        """The rounds after the first will take about that many nodes, from the latest one's start on."""

    def record(self, result: Result) -> None:
        """The result is its prompt's latest in the run. An earlier command's has only the question's `due_fields`."""

    def advance(self, finished: Sequence[int], nodes: int) -> None:
        """A batch has expanded that many nodes. It `finished` some prompts, which took these numbers in all."""


def redone(count: int) -> str:
    """The notice that outdated results are measured again."""
    return (
        f"An earlier kdps measured {counted(count, 'prompt')} of this run in a way that has since been corrected. "
        "They are measured again, so that all results mean the same."
    )


def _with_room(planner: Planner, share: float, source: Source, prompt: Prompt) -> Plan[Result]:
    """The plan, with room for that share of its longest reply. So fewer prompts run beside it, and it ends sooner."""
    plan = planner(source, prompt)
    return replace(plan, reserve=max(plan.reserve, round(share * plan.length)))


class Backlog:
    """The prompts that are still to be measured. Of equal ones it gives the first, whose result they all get.

    Each one's plan gets its entry of the `givens`. In a later round, that is the number of draws that it needs.

    A question with rounds gets its prompts in a random order, and their results are stored in that same order. As
    they finish, those with short replies would come first. The replies of one that waits are in the store of replies.
    """

    def __init__(
        self,
        prompts: PromptTable,
        question: Question[Result],
        writer: RunWriter,
        observer: Observer,
        givens: Sequence[object] | None = None,
    ) -> None:
        self._prompts = prompts
        self._question = question
        self._writer = writer
        self._observer = observer
        self._givens = givens
        self._due = np.ones(len(prompts), dtype=bool)
        self._errors: dict[int, str] = {}
        self._rounds = question.rounds()
        self._order = random_order(prompts, getattr(question.settings, "seed", 0)) if self._rounds else None
        self._waiting: dict[int, tuple[list[Result], NDArray[np.float32] | None]] = {}  # For their turn.
        self._is_first_round = True
        self._recorded = self._next_outlook = 0
        outdated = np.zeros(len(prompts), dtype=bool)
        for result in writer.stored(question.result_type, question.due_fields, observer.notify):
            outdated[result.index] = not result.error and is_outdated(
                result.edition, result.index, question.manifest, prompts
            )
            self._due[result.index] = question.is_due(result) or outdated[result.index]
            if result.error:
                self._errors[result.index] = result.error
            if self._rounds and not self._due[result.index]:
                self._rounds.record(result)
            observer.record(result)

        if outdated.any():
            observer.notify(redone(int(outdated.sum())))

        observer.begin(len(prompts), len(prompts) - len(self))
        self._set_copies_aside()

    def next_round(self) -> bool:
        """Make the prompts due that need more draws, if there are any."""
        if self._rounds is None or len(self):
            return False
        self._writer.save()
        wanted = self._rounds.wanted()
        self._is_first_round = False
        self._givens = wanted.tolist()
        self._due = wanted > 0
        if len(self):
            self._observer.narrow(len(self))
            self._set_copies_aside()
            self._observer.foresee(self._rounds.nodes_to_come())
        return len(self) > 0

    def _set_copies_aside(self) -> None:
        indices = np.flatnonzero(self._due)
        columns = self._question.settings.deciding_columns(self._prompts.column_names)
        identities = (
            f"{prompt.identity(columns)} {self._given(at)}".encode() for at, prompt in self._due_rows()
        )
        hashes = np.fromiter((hashlib.sha256(each).digest()[:16] for each in identities), "S16")
        _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
        originals = indices[firsts[groups]]
        copied = originals != indices
        self._copies: dict[int, list[int]] = defaultdict(list)
        for original, copy in zip(originals[copied].tolist(), indices[copied].tolist(), strict=True):
            self._copies[original].append(copy)
        self._due[indices[copied]] = False
        self._turns: deque[int] = deque()
        if self._order:
            self._turns += self._order.indices[self._due[self._order.indices]].tolist()

    def __len__(self) -> int:
        return int(self._due.sum())

    def __iter__(self) -> Iterator[Work]:
        rows = (
            ((index, self._prompts[index]) for index in list(self._turns))
            if self._order
            else self._due_rows()
        )
        ramp = RAMP if self._order and self._is_first_round and len(self._turns) >= 2 * RAMP else 0
        for place, (index, prompt) in enumerate(rows):
            planner = partial(self._question.plan_with, self._given(index))
            yield Work(
                index, prompt, partial(_with_room, planner, 1 - place / ramp) if place < ramp else planner
            )

    def _due_rows(self) -> Iterator[tuple[int, Prompt]]:
        return compress(enumerate(self._prompts), self._due)

    def _given(self, index: int) -> object:
        return self._givens[index] if self._givens else None

    def record(self, nodes: int, finished: Sequence[Finished]) -> None:
        """Store the finished results. One that arrives twice, as after a worker's death, is stored once."""
        spent = []
        for original, result, embedding in finished:
            if not self._due[original]:
                continue
            self._due[original] = False
            results = self._with_copies(original, result)
            spent += [results[0].nodes] + [0] * (len(results) - 1)
            self._waiting[original] = results, embedding
            if self._rounds:
                for each in results:
                    self._rounds.record(each)
            if not self._order:
                self._turns.append(original)
        while self._turns and self._turns[0] in self._waiting:
            self._store(*self._waiting.pop(self._turns.popleft()))
        self._writer.save_if_due()
        self._recorded += len(spent)
        if self._rounds and self._is_first_round and self._recorded > self._next_outlook:
            self._next_outlook = self._recorded * 6 // 5  # An outlook goes through all prompts.
            self._observer.foresee(self._rounds.nodes_to_come())
        self._observer.advance(spent, nodes)

    def _with_copies(self, original: int, result: Result | PromptError) -> list[Result]:
        if isinstance(result, PromptError):
            result = self._question.failure(str(result))
        return [
            replace(result, index=index, cluster=self._order.clusters.item(index) if self._order else None)
            for index in (original, *self._copies.pop(original, ()))
        ]

    def _store(self, results: Sequence[Result], embedding: NDArray[np.float32] | None) -> None:
        for result in results:
            if result.error is None or result.error != self._errors.get(result.index):
                self._writer.add(result, embedding)
            self._observer.record(result)
