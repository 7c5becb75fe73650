"""Makes requests side by side, with no more sequences under way than the server's queue takes."""

from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from kdps.models.servers.connection import BusyError, Connection

A = TypeVar("A")
R = TypeVar("R")

MOST_REQUESTS = 64  # At a time.
CALM_BATCHES = 16  # After this many without a refusal, twice as many sequences are tried.


class Traffic:
    """`width` is how many sequences may be under way: `most`, unless the server has been too busy for them."""

    def __init__(self, connection: Connection, most: int) -> None:
        self._connection = connection
        self._most = most
        self._calm = 0
        self.width = most

    def patiently(self, batch: Callable[[], R]) -> R:
        """Run a batch of requests, and whenever the server's queue is full, again at half the width."""
        while True:
            self._connection.can_send_less = self.width > 1
            try:
                with self._connection.reading():
                    result = batch()
            except BusyError:
                self.width = self.width // 2
                self._calm = 0
                continue
            finally:
                self._connection.can_send_less = False
            self._calm += 1
            if self._calm % CALM_BATCHES == 0:
                self.width = min(2 * self.width, self._most)
            return result

    def each(self, request: Callable[[A], R], jobs: Sequence[A], size: int = 1) -> list[R]:
        """Make a request of up to `size` sequences for each job. The first failure, or Ctrl-C, abandons the others."""
        threads = min(self.width // size, len(jobs), MOST_REQUESTS)
        if threads <= 1:
            return list(map(request, jobs))
        with ThreadPool(threads) as pool:
            return list(pool.imap(request, jobs))
