"""One model at one chat endpoint."""

import os
import re
import threading
from collections import Counter
from typing import Any, NamedTuple

import httpx

from kdps.errors import KdpsError, LoadError, Notify
from kdps.models.endpoint.replies import Reply, replies_in
from kdps.models.endpoint.requests import Body
from kdps.models.servers.connection import CHAT_PATH, Connection, FailureError, cards_at
from kdps.models.servers.interface import TOKEN_SERVERS, ModelCard
from kdps.options.groups import Runtime
from kdps.store.manifest import Fingerprint, digest_of

BROKEN_TRIES = 3


class Completion(NamedTuple):
    replies: list[Reply]
    prompt_tokens: int
    completion_tokens: int
    answered_by: str


class Endpoint:
    """`spent` counts this process's requests and tokens. Threads may share it."""

    def __init__(self, name: str, connection: Connection, cards: list[ModelCard]) -> None:
        self.name, self.connection, self.listed = name, connection, [card["id"] for card in cards]
        card = next((each for each in cards if each["id"] in (name, f"{name}:latest")), None)
        self._card: dict[str, Any] = dict(card or {})
        self.owner = str((card or (cards or [{"id": ""}])[0]).get("owned_by", ""))
        self.spent: Counter[str] = Counter()
        self.found: dict[str, Any] = {}  # What the checks have shown.
        self._lock = threading.Lock()

    @property
    def fingerprint(self) -> Fingerprint:
        """All that the endpoint tells of its model. Only Ollama's date is that of the model, and not of the request."""
        address = httpx.URL(self.connection.url)
        parts = ("root", "meta", "created") if self.owner == "library" else ("root", "meta")
        build = [self._card.get(part) for part in parts]
        return {
            "server": digest_of([address.host, address.path]),
            "name": self.name,
            "build": digest_of(build),
        }

    def complete(self, body: Body) -> Completion:
        """Raises `RejectionError` if the request is turned down, and `FailureError` if it keeps failing."""
        for _ in range(BROKEN_TRIES):
            response = self.connection.send(
                "POST", self.connection.api + CHAT_PATH, json={"model": self.name, **body}
            )
            try:
                completion = _completion(response.json())
            except (LookupError, TypeError, ValueError, AttributeError):
                continue
            with self._lock:
                self.spent.update(
                    requests=1,
                    prompt_tokens=completion.prompt_tokens,
                    completion_tokens=completion.completion_tokens,
                )
            return completion
        reason = self.connection.reason(response)
        trouble = "a broken reply" if reason == response.reason_phrase else reason
        raise FailureError(self.connection.url, BROKEN_TRIES, trouble)


def _completion(response: dict[str, Any]) -> Completion:
    usage = response.get("usage") or {}
    answered_by = " at ".join(str(response[name]) for name in ("model", "provider") if response.get(name))
    tokens = (int(usage.get(name) or 0) for name in ("prompt_tokens", "completion_tokens"))
    return Completion(replies_in(response), next(tokens), next(tokens), answered_by)


def endpoint_for(model: object, runtime: Runtime, notify: Notify) -> Endpoint | None:
    """The chat endpoint that serves the model, unless there is no server, or one that kdps can send tokens to."""
    if runtime.server is None or not isinstance(model, str | os.PathLike):
        return None
    name, connection = os.fspath(model), Connection(runtime.server, runtime.key_env)
    endpoint = Endpoint(name, connection, cards_at(connection))
    if endpoint.owner not in TOKEN_SERVERS or re.search(f"{CHAT_PATH}/?$", runtime.server):
        return endpoint
    if runtime.tokenizer is not None:
        return None
    # Slow to import, and other endpoints can do without.
    from kdps.models.checkpoints.loading import load_tokenizer, quiet

    try:
        with quiet():
            load_tokenizer(name, runtime)
    except LoadError as error:
        if name not in endpoint.listed:
            raise KdpsError(
                f"{error} Or give a name that the server lists: {', '.join(endpoint.listed[:20])}."
            ) from error
        notify(
            f"There is no tokenizer called {name}, so kdps asks the server's chat endpoint. "
            "With --tokenizer, it would send tokens, and could prove odds and measure gaps."
        )
        return endpoint
    return None
