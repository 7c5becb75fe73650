"""Fills a model's batches from many searches: one alone is too narrow to keep the matrix units busy."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from kdps.models.interface import Model, OpenPrompt, Tokens
from kdps.search.best_first import Search

Tag = TypeVar("Tag")
S = TypeVar("S", bound=Search)


def run_searches(
    model: Model, prompts: Iterable[tuple[Tag, Tokens]], start: Callable[[Tag, OpenPrompt], S]
) -> Iterator[tuple[int, list[tuple[Tag, S]]]]:
    """After each batch, yield how many nodes it expanded and the searches that it finished.

    Older searches go first, and new prompts are admitted only into the room that they leave, so few large
    trees are held at a time.
    """
    waiting = iter(prompts)
    ahead = next(waiting, None)
    active: dict[S, Tag] = {}
    while active or ahead is not None:
        batch: list[S] = []
        size = 0
        for search in active:
            if not batch or size + len(search.queries) <= model.batch_size:
                batch.append(search)
                size += len(search.queries)

        admitted = 0
        while ahead is not None and len(batch) == len(active):
            tag, tokens = ahead
            if batch and (size + admitted >= model.batch_size or not model.has_room(admitted + len(tokens))):
                break
            search = start(tag, model.open(tokens))
            active[search] = tag
            batch.append(search)
            admitted += len(tokens)
            ahead = next(waiting, None)

        queries = [query for search in batch for query in search.queries]
        answers = iter(model.expand(queries, chain.from_iterable(search.upcoming() for search in active)))
        finished = []
        for search in batch:
            search.advance(list(islice(answers, len(search.queries))))
            if not search.queries:
                model.release(search.prompt)
                finished.append((active.pop(search), search))
        yield len(queries), finished
