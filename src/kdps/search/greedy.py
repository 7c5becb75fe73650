"""Greedy decoding, as a task that the scheduler can batch with others."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from kdps.models.interface import Children, Nodes, OpenPrompt, Query, Top
from kdps.models.prefixes import Tokens
from kdps.models.scoring.interface import Decoded
from kdps.search.rules import Rules


class Greedy:
    """Continues `start` with the likeliest token, at a tie the lowest, until the response ends.

    If it ends within `start`, the rest is dropped. With `listed`, `steps` has that many tokens of each table,
    and the hidden state that it came from.
    """

    def __init__(self, prompt: OpenPrompt, rules: Rules, start: Tokens = (), listed: int = 0) -> None:
        self.prompt, self._rules, self._listed = prompt, rules, listed
        self.failed = self.is_cut_off = False
        self.steps: list[Decoded] = []
        self.nodes = 0
        self.queries: list[Query] = []
        suspects = np.flatnonzero(
            rules.may_end(np.arange(1, len(start) + 1), np.array(start, dtype=np.int64))
        )
        ends = (at + 1 for at in suspects.tolist() if rules.judge(start[: at + 1]) != "open")
        self.tokens = start[: next(ends, None)]
        if not self._has_ended():
            self._ask(prompt.prefixes.path(start).item(-1))

    def advance(self, answers: Sequence[Children]) -> None:
        (children,), (query,), self.queries = answers, self.queries, []
        self.nodes += 1
        if math.isnan(children.rest.item()):
            self.failed = True
            return
        order = np.lexsort(np.stack([children.tokens, -children.logprobs]))
        self.tokens += (children.tokens.item(order[0]),)
        if self._listed:
            top = order[: self._listed]
            table = dict(zip(children.tokens[top].tolist(), children.logprobs[top].tolist(), strict=True))
            self.steps.append(Decoded(table, self.prompt.embedding))
        if not self._has_ended():
            self._ask(self.prompt.prefixes.grow(query.nodes, children.tokens[order[:1]]).item())

    def upcoming(self) -> Iterator[Nodes]:
        return ((self.prompt, query.nodes) for query in self.queries)

    def _has_ended(self) -> bool:
        verdict = self._rules.judge(self.tokens) if self.tokens else "open"
        self.is_cut_off = verdict == "length"
        return verdict != "open"

    def _ask(self, node: int) -> None:
        count, no_floor = np.array([max(self._listed, 1)]), np.array([-np.inf])
        self.queries = [
            Query(self.prompt, np.array([node]), Top(), count, no_floor, embeds=bool(self._listed))
        ]
