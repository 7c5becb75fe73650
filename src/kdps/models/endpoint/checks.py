"""Finds out, with a few small requests, which fields an endpoint takes and which it obeys."""

from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import Any, TypedDict, TypeVar, cast

from kdps.errors import KdpsError, Notify
from kdps.models.endpoint.account import Account
from kdps.models.endpoint.client import Completion
from kdps.models.endpoint.requests import OPEN_SERVERS, Body
from kdps.models.servers.connection import RejectionError

T = TypeVar("T")

MOST_CHECKS = 30  # Requests, of all together.
SHORT, WITH_A_THOUGHT = 24, 4096  # Tokens.
# Two draws for it all but never agree.
_OPEN_QUESTION = "Invent a strange sentence from ten unrelated words. Reply with only that sentence."
_TOOL = {
    "type": "function",
    "function": {
        "name": "look_up",
        "description": "Look a word up in a dictionary.",
        "parameters": {"type": "object", "properties": {"word": {"type": "string"}}},
    },
}
NO_WATERMARK = {"watermarking": False}  # With vLLM's watermark, all requests share their random numbers.
_NO_THINKING: list[Body] = [
    {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}},
    {"reasoning_effort": "none"},
]
_ONLY_THE_BEST = {"top_k": 1, "min_p": 1.0}


class Dialect(TypedDict):
    """What the endpoint calls its token `limit`, what else it takes, and how it met the first request."""

    limit: str
    takes_seed: bool
    takes_temperature: bool
    thinks: bool
    hides_thought: bool
    prompt_tokens: int


class Checks:
    """Each finding is kept with the replies, so a resumed run doesn't pay for it again."""

    def __init__(self, account: Account) -> None:
        self._account, self._endpoint = account, account.endpoint
        self._url, self._seed = account.endpoint.connection.url, 0
        self.dialect = self._once("dialect", self._find_dialect)

    def check_alive(self) -> None:
        self._ask({}, limit=SHORT)

    def check_taken(self, fields: Body, remedy: str) -> None:
        """Refuse fields that the endpoint turns down, or that it is seen to ignore."""

        def check() -> bool:
            try:
                self._ask(fields, limit=SHORT)
            except RejectionError as error:
                given = ", ".join(f"{name} {value}" for name, value in fields.items())
                raise KdpsError(f"{self._url} refuses {given} ({error.reason}). {remedy}.") from None
            for name in (
                fields.keys() & _ONLY_THE_BEST.keys() if self._endpoint.owner not in OPEN_SERVERS else ()
            ):
                if not self._repeats({name: _ONLY_THE_BEST[name]}, times=2):
                    raise KdpsError(
                        f"{self._url} ignores {name}. Leave out --{name.replace('_', '-')}, "
                        "and set it in the server, as in Ollama's Modelfile."
                    )
            return True

        if fields:
            self._once(f"takes {fields}", check)

    def check_tools(self, notify: Notify) -> None:
        """Refuse an endpoint that drops tools. Only of some servers is it known that their counts would show them."""

        def grows() -> bool:
            remedy = "Use a model that was trained to call tools, and a chat template that shows them"
            try:
                found = self._ask({"tools": [_TOOL]}, limit=SHORT)
            except RejectionError as error:
                raise KdpsError(f"{self._url} takes no tools ({error.reason}). {remedy}.") from None
            is_unchanged = 0 < found.prompt_tokens == self.dialect["prompt_tokens"]
            if is_unchanged and self._endpoint.owner in (*OPEN_SERVERS, "library"):
                raise KdpsError(f"{self._url} ignores tools, so the model would never see them. {remedy}.")
            return not is_unchanged

        if not self._once("tools", grows):
            notify(
                f"{self._url} counts as many prompt tokens with a tool as without. It may be ignoring tools."
            )

    def without_thinking(self) -> Body:
        """The fields that turn thinking off."""

        def find() -> Body:
            for fields in _NO_THINKING:  # A reply that begins with a thought has no text so soon.
                with suppress(RejectionError):
                    if self._ask(fields, limit=SHORT).replies[0].text:
                        return fields
            if self.dialect["thinks"]:
                raise KdpsError(
                    f"kdps finds no way to turn thinking off at {self._url}. Leave out --thinking."
                )
            return {}

        return self._once("no thinking", find)

    def for_fresh_draws(self, fields: Body) -> Body | None:
        """The fields with which draws differ, or None if they repeat whatever is sent."""

        def find() -> list[Body]:
            ways = [NO_WATERMARK] if self._endpoint.owner == "vllm" else [{}, NO_WATERMARK]
            for way in ways:
                with suppress(RejectionError):
                    if not self._repeats(fields | way, times=3):
                        return [way]
            return []

        return next(iter(self._once("fresh draws", find)), None)

    def gives_several(self, fields: Body) -> bool:
        """Whether `n` gives that many draws, and not one, or copies of one."""

        def find() -> bool:
            with suppress(RejectionError):
                return len({(each.thought, each.text) for each in self._ask(fields | {"n": 2}).replies}) == 2
            return False

        return self._once("several", find)

    def _repeats(self, fields: Body, times: int) -> bool:
        replies = (self._ask(fields).replies[0] for _ in range(times))
        first = next(replies)
        return all(each == first for each in replies)

    def _ask(self, fields: Body, limit: int | None = None) -> Completion:
        """A reply to the open question. Without a `limit`, it is long enough to show some text."""
        dialect = self.dialect
        limit = limit or (WITH_A_THOUGHT if dialect["hides_thought"] else SHORT)
        return self._sent(
            {dialect["limit"]: limit} | fields, dialect["takes_seed"], dialect["takes_temperature"]
        )

    def _sent(self, fields: Body, with_seed: bool, with_temperature: bool) -> Completion:
        self._seed += 100
        body: Body = {"messages": [{"role": "user", "content": _OPEN_QUESTION}]}
        body |= {"seed": self._seed} if with_seed else {}
        body |= {"temperature": 1} if with_temperature else {}
        return self._account.complete(body | fields)

    def _find_dialect(self) -> Dialect:
        refusals: list[RejectionError] = []
        for temperature, seed, limit in product(
            (True, False), (True, False), ("max_tokens", "max_completion_tokens")
        ):
            try:
                found = self._sent({limit: SHORT}, seed, temperature)
            except RejectionError as error:
                refusals.append(error)
                if error.status not in (400, 422):
                    break
            else:
                reply = found.replies[0]
                hides_thought = reply.ending == "length" and not (reply.thought or reply.text)
                return Dialect(
                    limit=limit,
                    takes_seed=seed,
                    takes_temperature=temperature,
                    thinks=hides_thought or reply.thought is not None,
                    hides_thought=hides_thought,
                    prompt_tokens=found.prompt_tokens,
                )
        listed = ", ".join(self._endpoint.listed[:20])
        raise KdpsError(
            f"{self._url} turns down a plain chat request for {self._endpoint.name} "
            f"({refusals[0].status}: {refusals[0].reason}). "
            + (
                f"Check --model. It lists {listed}."
                if listed
                else "Check --model, and the URL up to its /v1."
            )
        )

    def _once(self, name: str, find: Callable[[], T]) -> T:
        found: dict[str, Any] = self._endpoint.found
        if name not in found:
            stored = self._account.note(name)
            found[name] = find() if stored is None else stored
        self._account.keep_note(name, found[name])
        return cast(T, found[name])
