"""An endpoint with the store of what it has been paid for."""

from collections import deque
from typing import Any

from kdps.models.endpoint.client import Completion, Endpoint
from kdps.models.endpoint.replies import Reply
from kdps.models.endpoint.requests import Body
from kdps.store.manifest import digest_of
from kdps.store.replies import ReplyStore, Usage

MOST_NAMES = 8  # Of those that answered.


class Account:
    """`usage` covers all that the store has from this endpoint's model. Other threads may only `complete`."""

    def __init__(self, endpoint: Endpoint, store: ReplyStore) -> None:
        self.endpoint, self._store = endpoint, store
        self._arrived: deque[tuple[str, range, Completion]] = deque()
        self.prefix = digest_of(endpoint.fingerprint)[:16]
        self.usage: Usage = self.note("usage") or Usage(
            requests=0, prompt_tokens=0, completion_tokens=0, filtered=0, answered_by=[]
        )

    def stored(self, key: str, numbers: range) -> dict[int, Reply]:
        self.save()
        return {number: Reply(*each) for number, each in self._store.replies(key, numbers).items()}

    def complete(self, body: Body, key: str = "", numbers: range = range(0)) -> Completion:
        """Make the request, whose replies `save` then keeps under that key and those numbers."""
        found = self.endpoint.complete(body)
        self._arrived.append((key, numbers, found))
        return found

    def save(self) -> None:
        """Store what has arrived."""
        usage, replies = self.usage, []
        arrived = [self._arrived.popleft() for _ in range(len(self._arrived))]
        for key, numbers, found in arrived:
            replies += [(key, number, reply) for number, reply in zip(numbers, found.replies, strict=False)]
            usage["requests"] += 1
            usage["prompt_tokens"] += found.prompt_tokens
            usage["completion_tokens"] += found.completion_tokens
            usage["answered_by"] = list(dict.fromkeys([*usage["answered_by"], found.answered_by]))[
                :MOST_NAMES
            ]
        usage["filtered"] += sum(reply.ending == "filter" for _, _, reply in replies)
        if arrived:
            self._store.save({f"{self.prefix} usage": usage}, replies)

    def note(self, name: str) -> Any:
        return self._store.note(f"{self.prefix} {name}")

    def keep_note(self, name: str, value: object) -> None:
        self.save()
        self._store.save({f"{self.prefix} {name}": value})
