"""An endpoint with the store of what it has been paid for."""

import threading
from typing import Any

from kdps.models.endpoint.client import Completion, Endpoint
from kdps.models.endpoint.replies import Reply
from kdps.models.endpoint.requests import Body
from kdps.store.manifest import digest_of
from kdps.store.replies import ReplyStore, Usage

MOST_NAMES = 8  # Of those that answered.


class Account:
    """`usage` covers all that the store has from this endpoint's model. Threads may share it."""

    def __init__(self, endpoint: Endpoint, store: ReplyStore) -> None:
        self.endpoint, self._store, self._lock = endpoint, store, threading.Lock()
        self.prefix = digest_of(endpoint.fingerprint)[:16]
        self.usage: Usage = self.note("usage") or Usage(
            requests=0, prompt_tokens=0, completion_tokens=0, filtered=0, answered_by=[]
        )

    def stored(self, key: str, numbers: range) -> dict[int, Reply]:
        return {number: Reply(*each) for number, each in self._store.replies(key, numbers).items()}

    def complete(self, body: Body, key: str = "", numbers: range = range(0)) -> Completion:
        """Make the request, and keep its replies under that key and those numbers."""
        found, usage = self.endpoint.complete(body), self.usage
        replies = dict(zip(numbers, found.replies, strict=False))
        with self._lock:
            usage["requests"] += 1
            usage["prompt_tokens"] += found.prompt_tokens
            usage["completion_tokens"] += found.completion_tokens
            usage["filtered"] += sum(reply.ending == "filter" for reply in replies.values())
            usage["answered_by"] = list(dict.fromkeys([*usage["answered_by"], found.answered_by]))[
                :MOST_NAMES
            ]
            self._store.save({f"{self.prefix} usage": usage}, key, replies)
        return found

    def note(self, name: str) -> Any:
        return self._store.note(f"{self.prefix} {name}")

    def keep_note(self, name: str, value: object) -> None:
        self._store.save({f"{self.prefix} {name}": value})
