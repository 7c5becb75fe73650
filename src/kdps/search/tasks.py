"""Work on one prompt that the scheduler can batch with other prompts' work."""

import math
from collections.abc import Generator, Iterator, Sequence
from itertools import chain, islice
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from kdps.models.interface import Children, Nodes, OpenPrompt, Query

R = TypeVar("R")


class Task(Protocol):
    """Work that is finished when `queries` is empty. It has `failed` if the model gave no distribution."""

    prompt: OpenPrompt
    queries: list[Query]
    failed: bool

    def advance(self, answers: Sequence[Children]) -> None: ...

    def upcoming(self) -> Iterator[Nodes]:
        """The nodes whose keys and values it may still need, the likeliest first."""


Stages: TypeAlias = Generator[Sequence[Task], None, R]
"""Yields tasks to run side by side, goes on when all are finished, and returns a result."""

AnyStages: TypeAlias = Generator[Any, None, R]
"""Stages for a model or for an endpoint. Code that serves both only passes on what they yield."""


class Step:
    """One query as a task, which then has its `children`. Later ones may need the children of the nodes `kept`."""

    children: Children

    def __init__(self, query: Query, kept: Sequence[int] = ()) -> None:
        self.prompt, self.queries, self.failed, self._kept = query.prompt, [query], False, kept

    def advance(self, answers: Sequence[Children]) -> None:
        (self.children,), self.queries = answers, []
        self.failed = math.isnan(self.children.rest.max())

    def upcoming(self) -> Iterator[Nodes]:
        yield from ((self.prompt, query.nodes) for query in self.queries)
        yield self.prompt, np.array(self._kept, dtype=np.int64)


class Job(Generic[R]):
    """Runs stages as one task. `result` stays None if one of them fails."""

    def __init__(self, prompt: OpenPrompt, stages: Stages[R]) -> None:
        self.prompt = prompt
        self.result: R | None = None
        self.failed = False
        self.queries: list[Query] = []
        self._stages = stages
        self._tasks: Sequence[Task] = ()
        self.advance(())

    def advance(self, answers: Sequence[Children]) -> None:
        remaining = iter(answers)
        for task in self._tasks:
            task.advance(list(islice(remaining, len(task.queries))))
        self.failed = any(task.failed for task in self._tasks)
        self._tasks = [task for task in self._tasks if task.queries and not self.failed]
        try:
            while not self._tasks and not self.failed:
                self._tasks = [task for task in next(self._stages) if task.queries]
        except StopIteration as end:
            self.result = self.result or end.value  # Stages that have ended before give None.
        self.queries = [query for task in self._tasks for query in task.queries]

    def upcoming(self) -> Iterator[Nodes]:
        return chain.from_iterable(task.upcoming() for task in self._tasks)
