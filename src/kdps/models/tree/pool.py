"""Which token sits in which slot of the key/value pool.

The slots form one trie over all prompts and responses, so a prefix is stored once however many share it. The
pool is a cache: whatever it has dropped is computed again when a descendant needs it.
"""

from collections.abc import Iterable

from kdps.models.interface import Node, OpenPrompt, Tokens

NO_PARENT = -1


class Pool:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._slots: dict[tuple[int, int], int] = {}  # (the parent's slot, a token) to the token's slot
        self._freed: list[int] = []
        self._prompts: dict[OpenPrompt, list[int]] = {}  # Saves walking a whole prompt for each node.
        self._latest: tuple[OpenPrompt | None, Tokens, list[int]] = (
            None,
            (),
            [],
        )  # Saves walking a long response.

    @property
    def used(self) -> int:
        return len(self._slots)

    def find(self, prompt: OpenPrompt, prefix: Tokens) -> list[int]:
        """The slots of the prompt and then the prefix, as far as they are held."""
        latest_prompt, latest_prefix, path = self._latest
        if latest_prompt is not prompt or latest_prefix != prefix[: len(latest_prefix)]:
            path = self._prompts.setdefault(prompt, [])
            self._walk(path, prompt.tokens[len(path) :])
            path = path.copy()
        if len(path) >= len(prompt.tokens):
            self._walk(path, prefix[len(path) - len(prompt.tokens) :])
            self._latest = prompt, prefix, path
        return path.copy()

    def extend(self, path: list[int], token: int) -> None:
        """Give the token that follows `path` a slot, and append that to `path`."""
        slot = self._freed.pop() if self._freed else len(self._slots)
        self._slots[path[-1] if path else NO_PARENT, token] = slot
        path.append(slot)

    def keep(self, nodes: Iterable[Node], limit: int) -> None:
        """Keep the paths of the first nodes, as many as fit in `limit` slots, and free all other slots."""
        kept: set[int] = set()
        for node in nodes:
            path = self.find(*node)
            shared = len(path)
            while shared and path[shared - 1] not in kept:
                shared -= 1
            kept.update(path[shared : shared + limit - len(kept)])
            if len(kept) == limit:
                break
        self._freed += (slot for slot in self._slots.values() if slot not in kept)
        self._freed.sort(reverse=True)  # Low slots go first, so that high ones' memory is never touched.
        self._slots = {key: slot for key, slot in self._slots.items() if slot in kept}
        self._prompts.clear()
        self._latest = None, (), []

    def release(self, prompt: OpenPrompt) -> None:
        self._prompts.pop(prompt, None)

    def _walk(self, path: list[int], tokens: Tokens) -> None:
        slot = path[-1] if path else NO_PARENT
        for token in tokens:
            child = self._slots.get((slot, token))
            if child is None:
                return
            path.append(slot := child)
