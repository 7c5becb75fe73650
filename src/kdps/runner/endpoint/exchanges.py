"""Keeps many prompts' requests under way, and hands each prompt its replies."""

import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from queue import SimpleQueue
from typing import Generic, TypeAlias, TypeVar

from kdps.errors import Notify, PromptError
from kdps.escaping import counted
from kdps.models.endpoint.chat import Chat, Order

R = TypeVar("R")

Exchange: TypeAlias = Generator[Sequence[Order], None, R]
"""Yields orders, goes on when all have their replies, and returns a result."""

FIRST_WIDTH, MOST_WIDTH = 4, 32  # Requests under way, unless --batch-size says.
SLOW = 60.0  # Seconds. A server that takes longer may be queueing requests, which would time out if there were more.


@dataclass(eq=False)
class _Job(Generic[R]):
    index: int
    exchange: Exchange[R]
    awaited: int = 0
    has_failed: bool = False


class Exchanges(Generic[R]):
    """Only requests are made in other threads. More are kept under way for as long as the server shows no strain."""

    def __init__(self, chat: Chat, width: int | None, notify: Notify) -> None:
        self._chat, self._connection = chat, chat.account.endpoint.connection
        self._width, self._most = float(width or FIRST_WIDTH), width or MOST_WIDTH
        self._strains, self._was_strained = self._connection.strains, False
        self._waiting: deque[tuple[_Job[R], Order, range]] = deque()
        self._done: SimpleQueue[tuple[_Job[R], int, float, BaseException | None]] = SimpleQueue()
        self._finished: list[tuple[int, R | PromptError]] = []
        self._pool, self._under_way, self._notify = ThreadPool(self._most), 0, notify

    def close(self) -> None:
        """Wait for the requests under way, which have been paid for."""
        try:
            if self._under_way:
                self._notify(
                    f"Waiting for {counted(self._under_way, 'request')} under way. Ctrl-C drops them."
                )
            self._pool.close()
            self._pool.join()
        finally:
            self._pool.terminate()

    def run(
        self, exchanges: Iterable[tuple[int, Exchange[R]]]
    ) -> Iterator[tuple[int, list[tuple[int, R | PromptError]]]]:
        """Yield, as it goes, how many replies have come, and the prompts that have ended."""
        upcoming = iter(exchanges)
        while True:
            arrived, has_room = 0, self._under_way < int(self._width)
            if has_room and self._waiting:
                job, order, numbers = self._waiting.popleft()
                if not job.has_failed:
                    self._pool.apply_async(self._fetch, (job, order, numbers))
                    self._under_way += 1
            elif has_room and (ahead := next(upcoming, None)):
                self._advance(_Job(*ahead))
            elif self._under_way:
                arrived = self._receive()
            else:
                return
            if arrived or self._finished:
                finished, self._finished = self._finished, []
                yield arrived, finished

    def _fetch(self, job: _Job[R], order: Order, numbers: range) -> None:
        started, failure = time.monotonic(), None
        try:
            self._chat.fetch(order, numbers)
        except BaseException as error:  # The main thread raises it.
            failure = error
        self._done.put((job, len(numbers), time.monotonic() - started, failure))

    def _receive(self) -> int:
        job, count, seconds, failure = self._done.get()
        self._under_way -= 1
        self._chat.account.save()
        if failure and not isinstance(failure, PromptError):
            raise failure
        self._adapt(seconds)
        job.awaited -= 1
        if isinstance(failure, PromptError) and not job.has_failed:
            job.has_failed = True
            self._finished.append((job.index, failure))
        elif not (job.awaited or job.has_failed):
            self._advance(job)
        return 0 if failure else count

    def _advance(self, job: _Job[R]) -> None:
        try:
            while not job.awaited:
                for order in next(job.exchange):
                    for numbers in self._chat.lacking(order):
                        self._waiting.append((job, order, numbers))
                        job.awaited += 1
        except StopIteration as end:
            self._finished.append((job.index, end.value))
        except PromptError as error:
            self._finished.append((job.index, error))

    def _adapt(self, seconds: float) -> None:
        """Halve the width after a rate limit or a time-out, and from then on widen it only slowly."""
        if self._connection.strains > self._strains:
            self._strains, self._was_strained = self._connection.strains, True
            self._width = max(self._width / 2, 1)
        elif seconds < SLOW:
            self._width = min(self._width + (1 / self._width if self._was_strained else 1), self._most)
