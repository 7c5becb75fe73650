"""Fills a model's batches from many prompts: one search is too narrow to keep the matrix units busy."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from kdps.grading.graders import grade_together
from kdps.models.interface import Model, OpenPrompt, Pending
from kdps.models.prefixes import Tokens, shared_length
from kdps.search.tasks import Task, gradings_of, is_waiting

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
    are held at a time. `reserve` is how many tokens a task is expected to need beyond its prompt. Where tasks
    outgrow the model's cache all the same, the youngest wait. While a device runs one batch, the next is made up
    of other tasks.
    """

    def expected(tag: Tag) -> int:
        return int(
            min(reserve(tag), model.live_tokens / 2)
        )  # A task that needs more takes turns within itself.

    waiting = iter(prompts)
    ahead = next(waiting, None)
    active: dict[T, Tag] = {}
    own_tokens: dict[T, int] = {}  # Of an active task's prompt, which it doesn't share with the one before.
    spent: Counter[T] = Counter()  # Nodes.
    running: deque[tuple[list[T], Pending]] = deque()
    previous: Tokens = ()  # The last prompt to be admitted, whose beginning the next needn't read again.
    while active or ahead is not None:
        busy = {task for tasks, _ in running for task in tasks}
        batch: list[T] = []
        size = held = promised = 0
        for task, tag in active.items():
            held += own_tokens[task] + _path_tokens(task)
            promised += max(expected(tag) - spent[task], 0)
            if held > model.live_tokens and (batch or busy):
                break
            nodes = 0 if task in busy else _nodes(task)
            if task not in busy and (size + nodes <= model.batch_size or not batch):
                batch.append(task)
                size += nodes

        while ahead is not None and len(batch) + len(busy) == len(active):
            tag, tokens = ahead
            unread = (
                len(tokens) - min(shared_length([previous, tokens]), len(tokens) - 1)
                if active
                else len(tokens)
            )
            promised += unread + expected(tag)
            if active and (size >= model.batch_size or not model.has_room(promised)):
                break
            task = start(tag, model.open(tokens))
            active[task] = tag
            own_tokens[task] = unread
            batch.append(task)
            size += unread + _nodes(task) - 1
            previous = tokens
            ahead = next(waiting, None)

        if batch:
            queries = [query for task in batch for query in task.queries]
            upcoming = chain.from_iterable(task.upcoming() for task in active)
            running.append((batch, model.expand(queries, upcoming) if queries else list))
        if len(running) > model.lookahead or not batch:
            batch, pending = running.popleft()
            answers = iter(pending())
            nodes = sum(map(_nodes, batch))
            finished = []
            grade_together(grading for task in batch for grading in gradings_of(task))
            for task in batch:
                spent[task] += _nodes(task)
                task.advance(list(islice(answers, len(task.queries))))
                if not is_waiting(task):
                    model.release(task.prompt)
                    del own_tokens[task], spent[task]
                    finished.append((active.pop(task), task))
            yield nodes, finished


def _path_tokens(task: Task) -> int:
    """The tokens between the prompt and the nodes that are asked for, were none of them shared."""
    return sum(int(query.prompt.prefixes.length[query.nodes].sum()) for query in task.queries)


def _nodes(task: Task) -> int:
    return sum(len(query.nodes) for query in task.queries)
