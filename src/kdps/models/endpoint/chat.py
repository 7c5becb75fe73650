"""An endpoint under one run's settings: which replies a question can order, and how they are fetched."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, islice

from kdps.errors import Notify, PromptError
from kdps.models.endpoint.account import Account
from kdps.models.endpoint.checks import Checks
from kdps.models.endpoint.replies import Reply
from kdps.models.endpoint.requests import (
    OPEN_SERVERS,
    Body,
    check_options,
    prompt_fields,
    sampler_fields,
    sampler_values,
)
from kdps.models.servers.connection import FailureError, RejectionError
from kdps.options.groups import Sampling
from kdps.options.settings import CHAT_TOKENS, THINKING_TOKENS, Settings
from kdps.store.records import Prompt

MOST_AT_ONCE = 32  # Replies in one request.
WITNESSES = 12  # Prompts that show whether draws repeat, where the check's own question suggests so.
_TABLE = {
    "logprobs": True,
    "top_logprobs": 20,
    "temperature": 1,
    "top_p": 1,
}  # Some tables follow the sampler.
_ABOUT_THE_LIMIT = re.compile("max_(?:completion_)?tokens|context length")


@dataclass(eq=False)
class Order:
    """Asks for the replies to a request that have these numbers. `key` stands for the request and its seed."""

    body: Body
    key: str
    numbers: range
    by_number: dict[int, Reply] = field(default_factory=dict)

    @property
    def replies(self) -> list[Reply]:
        return [self.by_number[number] for number in self.numbers]


class Chat:
    """`settings` are the run's, with what they left open decided. A request gives up to `at_once` draws."""

    def __init__(
        self, account: Account, settings: Settings, prompts: Sequence[Prompt], notify: Notify
    ) -> None:
        check_options(settings)
        self.account, owner = account, account.endpoint.owner
        self.sampler = sampler_values(settings, owner)
        self._checks = checks = Checks(account)
        self._fields = checks.without_thinking() if settings.thinking == "off" else {}
        self.thinks = checks.dialect["thinks"] and settings.thinking != "off"
        self._sampling = sampler_fields(self.sampler, owner)
        if isinstance(settings, Sampling):
            checks.check_taken(self._sampling, "Leave that out, and it draws in its own way")
        else:
            checks.check_taken(
                {"temperature": 0},
                "Without greedy replies, it can serve `kdps answers`, but not diff or flip",
            )
        if any(prompt.tools for prompt in prompts):
            checks.check_tools(notify)
        has_variables = settings.chat_options.keys() - {"reasoning_effort"} or any(
            "chat_template_kwargs" in prompt.request for prompt in prompts
        )
        if has_variables and owner not in OPEN_SERVERS:
            notify("kdps sends chat_template_kwargs, but can't tell whether this endpoint obeys them.")
        usual = THINKING_TOKENS if self.thinks else CHAT_TOKENS
        self.settings = settings.changed(
            chat=True, max_new_tokens=usual if settings.whole_replies else settings.max_new_tokens
        )
        self.at_once, self.repeats = 1, False
        self._for_draws: Body = {}

    def prepare_draws(self, prompts: Iterable[Prompt]) -> None:
        """Find out whether draws `repeat`, and how many a request gives."""
        way = self._checks.for_fresh_draws(self._fields)
        self._for_draws = way or {}
        if way is None:
            self.repeats = not any(map(self._has_two_replies, islice(prompts, WITNESSES)))
        elif self._checks.gives_several(self._fields | way):
            self.at_once = MOST_AT_ONCE

    @property
    def lifts_watermark(self) -> bool:
        return bool(self._for_draws)

    def greedy(self, prompt: Prompt, times: int = 1) -> Order:
        return self._order(prompt, self._sampling | {"temperature": 0}, 0, range(times))

    def draws(self, prompt: Prompt, seed: int, numbers: range) -> Order:
        return self._order(prompt, self._sampling | self._for_draws, seed, numbers)

    def table(self, prompt: Prompt) -> Order:
        """A reply of one token, for its table."""
        return self._order(prompt, {**_TABLE, self._checks.dialect["limit"]: 1}, 0, range(1))

    def lacking(self, order: Order) -> Iterator[range]:
        """Fill in the stored replies, and give the numbers of the others, as many at a time as a request takes."""
        order.by_number = self.account.stored(order.key, order.numbers)
        size = 1 if order.body.get("temperature") == 0 else self.at_once
        for is_stored, run in groupby(order.numbers, order.by_number.__contains__):
            first, *others = run
            if not is_stored:
                numbers = range(first, first + 1 + len(others))
                yield from (numbers[at : at + size] for at in range(0, len(numbers), size))

    def fetch(self, order: Order, numbers: range) -> None:
        """Ask for these replies. Raises `PromptError` if only this request fails, and else `KdpsError`."""
        body, size = order.body, len(numbers)
        limit = self._checks.dialect["limit"]
        while numbers:
            part = numbers[: min(size, self.at_once)]
            try:
                replies = self.account.complete(body | self._numbered(order, part), order.key, part).replies
            except RejectionError as error:
                if self.settings.whole_replies and limit in body and _ABOUT_THE_LIMIT.search(error.reason):
                    body = {
                        name: value for name, value in body.items() if name != limit
                    }  # The user gave none.
                elif len(part) > 1:
                    size = len(part) // 2
                else:
                    raise PromptError(
                        f"The endpoint turned this prompt down ({error.status}: {error.reason})."
                    ) from None
                continue
            except FailureError as error:
                self._checks.check_alive()
                raise PromptError(
                    f"Its request kept failing, though others work ({error.trouble})."
                ) from None
            if len(replies) < len(part) or size < len(numbers):
                self.at_once = min(self.at_once, len(replies))
            order.by_number.update(zip(part, replies, strict=False))
            numbers = numbers[min(len(part), len(replies)) :]

    def filled(self, order: Order) -> list[Reply]:
        """The order's replies, one request after another."""
        for numbers in list(self.lacking(order)):
            self.fetch(order, numbers)
        return order.replies

    def _has_two_replies(self, prompt: Prompt) -> bool:
        with suppress(PromptError):
            first, second = self.filled(self.draws(prompt, getattr(self.settings, "seed", 0), range(2)))
            return first != second
        return False

    def _order(self, prompt: Prompt, fields: Body, seed: int, numbers: range) -> Order:
        own = prompt_fields(prompt, self.settings)
        body = {**self._fields, **own, self._checks.dialect["limit"]: self.settings.max_new_tokens, **fields}
        if "chat_template_kwargs" in self._fields:
            body["chat_template_kwargs"] = self._fields["chat_template_kwargs"] | own.get(
                "chat_template_kwargs", {}
            )
        key = hashlib.sha256(json.dumps([self.account.prefix, body, seed]).encode()).hexdigest()[:32]
        return Order(body, key, numbers)

    def _numbered(self, order: Order, part: range) -> Body:
        """Each draw has a seed of its own, since a request's further choices take the seeds that follow its own."""
        seed = {"seed": int(order.key[:7], 16) * 4 + part.start} if self._checks.dialect["takes_seed"] else {}
        return seed | ({"n": len(part)} if len(part) > 1 else {})
