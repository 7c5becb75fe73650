"""The actor through which workers report, and which outlives them.

Ray Data hands over a block's output when the block is finished, and retries a block without limit when its worker
dies. So results come this way instead, as they are found, and a retry can learn what its predecessors did.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Hashable
from contextlib import suppress

MOST_WAITING = 64  # Reports. Beyond that, workers wait for the driver.
POLL = 0.25  # Seconds.


class Ledger:
    def __init__(self) -> None:
        self._reports: asyncio.Queue[bytes] = asyncio.Queue(MOST_WAITING)
        self._attempts: Counter[Hashable] = Counter()
        self._done: dict[int, list[int]] = defaultdict(list)

    async def attempt(self, what: Hashable) -> int:
        """How many attempts at this were begun before and never ended."""
        self._attempts[what] += 1
        return self._attempts[what] - 1

    async def end(self, what: Hashable) -> None:
        del self._attempts[what]

    async def done(self, block: int) -> list[int]:
        """The prompts of an unfinished block that are already reported."""
        return self._done[block]

    async def report(self, block: int, indices: list[int], report: bytes, last: bool) -> None:
        await self._reports.put(report)
        self._done[block] += indices
        if last:
            del self._done[block]

    async def take(self) -> list[bytes]:
        """The waiting reports. Empty only if none comes for a while."""
        reports = []
        with suppress(TimeoutError):
            reports.append(await asyncio.wait_for(self._reports.get(), POLL))
        return reports + [self._reports.get_nowait() for _ in range(self._reports.qsize())]
