"""Fills a model's batches from many prompts: one search is too narrow to keep the matrix units busy."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from kdps.models.interface import Model, OpenPrompt, Tokens
from kdps.search.tasks import Task

Tag = TypeVar("Tag")
T = TypeVar("T", bound=Task)


def run_searches(
    model: Model,
    prompts: Iterable[tuple[Tag, Tokens]],
    start: Callable[[Tag, OpenPrompt], T],
    reserve: Callable[[Tag], int] = lambda tag: 0,
) -> Iterator[tuple[int, list[tuple[Tag, T]]]]:
    """After each batch, yield how many nodes it expanded and the tasks that it finished.

    Older tasks go first, and new prompts are admitted only into the room that they leave, so few large trees
    are held at a time. `reserve` is how many tokens a task is known to need beyond its prompt.
    """
    waiting = iter(prompts)
    ahead = next(waiting, None)
    active: dict[T, Tag] = {}
    while active or ahead is not None:
        batch: list[T] = []
        size = 0
        for task in active:
            if not batch or size + len(task.queries) <= model.batch_size:
                batch.append(task)
                size += len(task.queries)

        promised = sum(map(reserve, active.values()))
        while ahead is not None and len(batch) == len(active):
            tag, tokens = ahead
            promised += len(tokens) + reserve(tag)
            if batch and (size >= model.batch_size or not model.has_room(promised)):
                break
            task = start(tag, model.open(tokens))
            active[task] = tag
            batch.append(task)
            size += len(tokens) + len(task.queries) - 1
            ahead = next(waiting, None)

        queries = [query for task in batch for query in task.queries]
        answers = iter(model.expand(queries, chain.from_iterable(task.upcoming() for task in active)))
        finished = []
        for task in batch:
            task.advance(list(islice(answers, len(task.queries))))
            if not task.queries:
                model.release(task.prompt)
                finished.append((active.pop(task), task))
        yield len(queries), finished
