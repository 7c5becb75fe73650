"""Asks an endpoint the small questions that its checks need, in the dialect that it takes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any, TypedDict, TypeVar, cast

from kdps.errors import KdpsError
from kdps.models.endpoint.account import Account
from kdps.models.endpoint.client import Completion
from kdps.models.endpoint.requests import LIMITS, Body
from kdps.models.servers.connection import ForbiddenError, RejectionError

T = TypeVar("T")

# Tokens.
SHORT = 24
WITH_A_THOUGHT = 4096
# Two draws for it all but never agree.
OPEN_QUESTION: list[Body] = [
    {
        "role": "user",
        "content": "Invent a strange sentence from ten unrelated words. Reply with only that sentence.",
    }
]


class Dialect(TypedDict):
    """What the endpoint calls its token `limit`, what else it takes, and how it met a first `question`.

    That is kdps's own, unless the endpoint refuses it or gives it a fixed reply, as an application may.
    """

    limit: str
    takes_seed: bool
    takes_temperature: bool
    question: list[Body]
    hides_thought: bool
    prompt_tokens: int
    model: str


class Probe:
    """`conversations` are some of the user's. Each finding is kept with the replies, so it is paid for once."""

    def __init__(self, account: Account, conversations: Sequence[list[Body]]) -> None:
        self._account = account
        self.endpoint = account.endpoint
        self._seed = 0
        self.dialect = self.once("first contact", lambda: self._find_dialect(conversations))

    def ask(self, fields: Body, limit: int | None = SHORT) -> Completion:
        return self._account.complete(self.request(fields, limit))

    def ask_for_text(self, fields: Body) -> Completion:
        """A reply that is long enough to show some text."""
        return self.ask_for_all(fields) if self.dialect["hides_thought"] else self.ask(fields)

    def ask_for_all(self, fields: Body) -> Completion:
        """A reply with room for a thought, or for as much as the model's context holds."""
        with suppress(RejectionError):
            return self.ask(fields, WITH_A_THOUGHT)
        return self.ask(fields, None)

    def request(self, fields: Body, limit: int | None = SHORT) -> Body:
        return self._request(self.dialect, fields, limit)

    def once(self, name: str, find: Callable[[], T]) -> T:
        found: dict[str, Any] = self.endpoint.found
        if name not in found:
            stored = self._account.note(name)
            found[name] = find() if stored is None else stored
        self._account.keep_note(name, found[name])
        return cast(T, found[name])

    def _request(self, dialect: Dialect, fields: Body, limit: int | None) -> Body:
        self._seed += 100
        body: Body = {"messages": dialect["question"]}
        if limit:
            body[dialect["limit"]] = limit
        if dialect["takes_seed"]:
            body["seed"] = self._seed
        if dialect["takes_temperature"] and "top_p" not in fields:  # Some models refuse the two together.
            body["temperature"] = 1
        return body | fields

    def _find_dialect(self, conversations: Sequence[list[Body]]) -> Dialect:
        refusals: list[KdpsError] = []
        accepted: Dialect | None = None
        for question in OPEN_QUESTION, *conversations:
            met = self._first_accepted(question, refusals)
            if met is None:
                continue
            accepted, found = met
            if found.replies[0].ending in ("stop", "length") and not self._is_canned(accepted, found):
                break
        if accepted is None:
            raise self._refusal(refusals[0])
        return accepted

    def _first_accepted(
        self, question: list[Body], refusals: list[KdpsError]
    ) -> tuple[Dialect, Completion] | None:
        for dialect in _dialects(question):
            try:
                found = self._account.complete(self._request(dialect, {}, SHORT))
                reply = found.replies[0]
                if found.is_error and reply.ending == "length":  # That names no model.
                    found = self._account.complete(self._request(dialect, {}, WITH_A_THOUGHT))
            except (RejectionError, ForbiddenError) as error:
                refusals.append(error)
                if isinstance(error, RejectionError) and error.status in (400, 422):
                    continue
                return None
            dialect["hides_thought"] = reply.ending == "length" and not (reply.thought or reply.text)
            dialect["prompt_tokens"] = found.prompt_tokens
            dialect["model"] = found.model
            return dialect, found
        return None

    def _is_canned(self, dialect: Dialect, found: Completion) -> bool:
        if dialect["question"] != OPEN_QUESTION or dialect["hides_thought"]:
            return False
        again = self._account.complete(self._request(dialect, {}, SHORT))
        return again.replies[0].written == found.replies[0].written

    def _refusal(self, error: KdpsError) -> KdpsError:
        if not isinstance(error, RejectionError):
            return error
        listed = ", ".join(self.endpoint.listed[:20])
        remedy = (
            f"Check --model. It lists {listed}." if listed else "Check --model, and the URL up to its /v1."
        )
        return KdpsError(
            f"{self.endpoint.connection.url} turns down a plain chat request for {self.endpoint.name} "
            f"({error.status}: {error.reason}). {remedy}"
        )


def _dialects(question: list[Body]) -> Iterator[Dialect]:
    for takes_temperature, takes_seed, limit in product((True, False), (True, False), LIMITS):
        yield Dialect(
            limit=limit,
            takes_seed=takes_seed,
            takes_temperature=takes_temperature,
            question=question,
            hides_thought=False,
            prompt_tokens=0,
            model="",
        )
