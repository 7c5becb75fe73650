"""What the store has of one prompt, under a source with a tree."""

import base64
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from kdps.models.interface import OpenPrompt
from kdps.search.tasks import Stages
from kdps.store.manifest import digest_of
from kdps.store.records import Prompt
from kdps.store.replies import Reply
from kdps.store.reply_store import ReplyStore

T = TypeVar("T")


def prefix_of(scope: str, prompt: Prompt) -> str:
    """How all the prompt's keys begin. The `scope` tells apart the models that share a store."""
    return f"{scope} {digest_of(prompt.identity())[:16]} "


class Kept:
    """Notes and replies by name, for everything that `depends_on` the same values. Without a store it keeps nothing."""

    def __init__(self, store: ReplyStore | None, prefix: str, depends_on: object) -> None:
        self._store = store
        self._prefix = prefix + digest_of(depends_on)[:16]

    def note(self, name: str) -> Any:
        return self._store.note(f"{self._prefix} {name}") if self._store else None

    def replies(self, name: str) -> list[Reply]:
        stored = self._store.replies(f"{self._prefix} {name}") if self._store else {}
        return [stored[number] for number in range(len(stored))]

    def save(self, name: str, note: object, replies: Mapping[int, Reply] | None = None) -> None:
        key = f"{self._prefix} {name}"
        if self._store:
            numbered = [(key, number, reply) for number, reply in (replies or {}).items()]
            self._store.save({key: note}, numbered)

    def embedding(self, opened: OpenPrompt) -> NDArray[np.float32] | None:
        """The prompt's. It is kept too, since the model doesn't read a prompt again whose root is stored."""
        if opened.embedding is not None:
            self.save("embedding", base64.b64encode(opened.embedding.astype("<f4").tobytes()).decode())
            return opened.embedding
        stored = self.note("embedding")
        return np.frombuffer(base64.b64decode(stored), "<f4") if stored else None

    def once(
        self,
        question: object,
        stages: Callable[[], Stages[T]],
        restore: Callable[[Any], T] | None = None,
        *,
        anew: bool = False,
    ) -> Stages[T]:
        """What the stages return. It is kept as JSON, from which `restore` makes it again."""
        name = digest_of(question)[:16]
        stored = self.note(name)
        if stored is not None and not anew:
            return restore(stored) if restore else cast(T, stored)
        found = yield from stages()
        self.save(name, found)
        return found
