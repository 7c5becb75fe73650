"""Finds out, with a few small requests, which fields an endpoint takes and which it obeys."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Literal, TypeAlias

from kdps.errors import KdpsError, Notify
from kdps.models.endpoint.probe import OPEN_QUESTION, Probe
from kdps.models.endpoint.requests import OLLAMA, OPEN_SERVERS, Body
from kdps.models.servers.connection import ForbiddenError, RejectionError
from kdps.store.manifest import digest_of

Thinking: TypeAlias = Literal["none", "apart", "marked", "opened"]
"""A thought comes `apart` from the content, or `marked` in it. One that the template has `opened` is only closed."""

MOST_CHECKS = 30  # Requests, of all together.
TRIES = 3  # Replies that show whether they vary.
_TOOL = {
    "type": "function",
    "function": {
        "name": "look_up",
        "description": "Look a word up in a dictionary.",
        "parameters": {"type": "object", "properties": {"word": {"type": "string"}}},
    },
}
NO_WATERMARK = {"watermarking": False}  # With vLLM's watermark, all requests share their random numbers.
NO_THINKING: list[Body] = [
    {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}},
    {"reasoning_effort": "none"},
]
_ONLY_THE_BEST = {"top_k": 1, "min_p": 1.0}


class Checks:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._owner = probe.endpoint.owner
        self._url = probe.endpoint.connection.url

    def check_taken(self, fields: Body, remedy: str) -> None:
        """Refuse fields that the endpoint turns down, or that it is seen to ignore."""

        def check() -> bool:
            try:
                self._probe.ask(fields)
            except RejectionError as error:
                given = ", ".join(f"{name} {value}" for name, value in fields.items())
                raise KdpsError(f"{self._url} refuses {given} ({error.reason}). {remedy}.") from None
            doubtful = () if self._owner in OPEN_SERVERS else fields.keys() & _ONLY_THE_BEST.keys()
            for name in doubtful:
                if self._varies({name: _ONLY_THE_BEST[name]}):
                    raise KdpsError(
                        f"{self._url} ignores {name}. Leave out --{name.replace('_', '-')}, "
                        "and set it in the server, as in Ollama's Modelfile."
                    )
            return True

        if fields:
            self._probe.once(f"takes {fields}", check)

    def accepts(self, fields: Body) -> bool:
        def find() -> bool:
            with suppress(RejectionError):
                self._probe.ask(fields)
                return True
            return False

        return self._probe.once(f"accepts {fields}", find)

    def check_tools(self, notify: Notify) -> None:
        """Refuse an endpoint that drops tools. Only of some servers is it known that their counts would show them."""

        def grows() -> bool:
            remedy = "Use a model that was trained to call tools, and a chat template that shows them"
            try:
                found = self._probe.ask({"tools": [_TOOL]})
            except RejectionError as error:
                raise KdpsError(f"{self._url} takes no tools ({error.reason}). {remedy}.") from None
            is_unchanged = 0 < found.prompt_tokens == self._probe.dialect["prompt_tokens"]
            if is_unchanged and self._owner in (*OPEN_SERVERS, OLLAMA):
                raise KdpsError(f"{self._url} ignores tools, so the model would never see them. {remedy}.")
            return not is_unchanged

        if not self._probe.once("tools", grows):
            notify(
                f"{self._url} counts as many prompt tokens with a tool as without. It may be ignoring tools."
            )

    def thinking(self, fields: Body, system: str | None) -> Thinking:
        """How the model thinks under these fields and that system message."""
        question = self._probe.dialect["question"]
        if system and question == OPEN_QUESTION:
            fields = fields | {"messages": [{"role": "system", "content": system}, *question]}

        def find() -> Thinking:
            reply = self._probe.ask(fields).replies[0]
            if (
                reply.ending == "length" and reply.text and reply.thought is None
            ):  # That text may be a thought.
                reply = self._probe.ask_for_all(fields).replies[0]
            if reply.starts_inside:
                return "opened"
            if reply.is_inline:
                return "marked"
            is_unseen = reply.ending == "length" and not reply.text
            return "apart" if is_unseen or reply.thought is not None else "none"

        return self._probe.once(f"thinking {digest_of(fields)}", find)

    def without_thinking(self) -> Body:
        """The fields that turn thinking off."""
        for fields in NO_THINKING:
            if self.accepts(fields) and self.thinking(fields, None) == "none":
                return fields
        if self.thinking({}, None) != "none":
            raise KdpsError(f"kdps finds no way to turn thinking off at {self._url}. Leave out --thinking.")
        return {}

    def varies_at_zero(self, fields: Body) -> bool:
        """Whether temperature 0 seems to be ignored. Rounding alone seldom makes the replies all differ."""
        if self._owner in (*OPEN_SERVERS, OLLAMA):
            return False
        greedy = fields | {"temperature": 0}
        return self._probe.once(f"varies {greedy}", lambda: len(set(self._draws(greedy))) == TRIES)

    def for_fresh_draws(self, fields: Body) -> Body | None:
        """The fields with which draws for kdps's own question differ, or None if none make them."""

        def find() -> list[Body]:
            ways = [NO_WATERMARK] if self._owner == "vllm" else [{}, NO_WATERMARK]
            for way in ways:
                if self._varies(fields | way):
                    return [way]
            return []

        return next(iter(self._probe.once("fresh draws", find)), None)

    def gives_several(self, fields: Body) -> bool:
        """Whether `n` gives that many draws, and not one, or copies of one."""

        def find() -> bool:
            with suppress(RejectionError):
                replies = self._probe.ask_for_text(fields | {"n": 2}).replies
                return len({(each.thought, each.text) for each in replies}) == 2
            return False

        return self._probe.once("several", find)

    def _varies(self, fields: Body) -> bool:
        return any(one != other for one, other in pairwise(self._draws(fields)))

    def _draws(self, fields: Body) -> Iterator[tuple[str | None, str]]:
        """Replies to kdps's own question, unless that is refused."""
        with suppress(RejectionError, ForbiddenError):
            for _ in range(TRIES):
                reply = self._probe.ask_for_text(fields | {"messages": OPEN_QUESTION}).replies[0]
                yield reply.thought, reply.text
