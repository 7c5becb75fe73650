"""Follows one response, and runs the race between the likeliest continuations at each of its tokens."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kdps.arrays import Ints
from kdps.models.engine import Engine
from kdps.models.interface import Given, OpenPrompt, Query
from kdps.models.prefixes import ROOT, Tokens
from kdps.questions.results import race_result
from kdps.questions.trace_result import Position, TraceResult
from kdps.search.exact import ExactSearch
from kdps.search.forks import Forks
from kdps.search.leaders import Leaders, Response
from kdps.search.rules import Ending, Rules
from kdps.search.tasks import Stages, Step
from kdps.theory.certificate import Certificate

SIDE_BY_SIDE = 512  # Positions of a known response that are searched at once; fewer with a wider window.


class _Race(NamedTuple):
    """The best two continuations at one position."""

    leaders: Leaders
    certificate: Certificate
    nodes: int = 1
    skip: int = 0  # The leaders' first tokens, which are the response's up to that position.
    own_logprob: float | None = None  # Of the response's token, if it came up.


class Tracer:
    """Follows one response. It keeps a few numbers for each position, and the leaders of the weakest alone.

    `rivals` has, by position, the likeliest token other than the response's own.
    """

    def __init__(self, engine: Engine, rules: Rules, prompt: OpenPrompt) -> None:
        self._engine, self._rules, self._prompt = engine, rules, prompt
        self.rivals: dict[int, Response] = {}
        self._positions: list[Position] = []
        self._nodes = self._spelled = 0
        self._low = self._high = math.inf
        self._weakest: tuple[float, int, Leaders, int] = math.inf, 0, Leaders(), 0

    def stages(self, given: Tokens | None) -> Stages[TraceResult]:
        settings = self._engine.settings
        response, ending = (given, None) if given else (yield from self._greedy())
        path = self._prompt.prefixes.path(response)
        width = max(8, SIDE_BY_SIDE // settings.window**3)
        for start in range(len(self._positions), len(response), width):
            nodes = path[start : min(start + width, len(response))]
            for race in (yield from self._races(response, start, nodes, settings.window)):
                self._record(race, response)
        yield from self._score_the_rest(response, path)

        gap, position, leaders, skip = self._weakest
        low, high = (None if end == math.inf else end for end in (self._low, self._high))
        certificate = Certificate(
            "exact" if low == high else "bounded", None if gap == math.inf else gap, low, high
        )
        return replace(
            race_result(TraceResult, self._engine, leaders, certificate, skip=skip),
            best_ending=ending,
            nodes=self._nodes,
            budget=settings.budget,
            note=None if leaders.runner_up else "No position has a rival.",
            response=self._engine.decode(response),
            response_tokens=list(response),
            position=position if leaders.runner_up else None,
            trace=self._positions,
        )

    def _greedy(self) -> Stages[tuple[Tokens, Ending | None]]:
        """The greedy response and how it ends. With a window of one token, its races are recorded on the way."""
        response: Tokens = ()
        node = np.array([ROOT])
        while True:
            (race,) = yield from self._races(response, len(response), node, 1)
            if race.leaders.best is None:
                return response, None
            response += race.leaders.best.tokens[-1:]
            if self._engine.settings.window == 1:
                self._record(race, response)
            if (verdict := self._rules.judge(response)) != "open":
                return response, None if verdict == "barred" else verdict
            node = self._prompt.prefixes.grow(node, np.array(response[-1:]))

    def _races(self, response: Tokens, start: int, nodes: Ints, window: int) -> Stages[list[_Race]]:
        """The races after `nodes`, which are the response's prefixes from the one of length `start` on.

        Only a wider window, or a token that could stop the response too soon, needs a search.
        """
        if window == 1 and start >= self._rules.min_length:
            yield [forks := Forks(self._prompt, nodes, response[start : start + len(nodes)])]
            return [
                _Race(*race, own_logprob=forks.own_logprobs.get(at)) for at, race in enumerate(forks.races)
            ]
        budget = self._engine.settings.budget
        searches = [
            ExactSearch(self._prompt, self._rules.up_to(at + window), budget, start=response[:at])
            for at in range(start, start + len(nodes))
        ]
        yield searches
        return [
            _Race(each.leaders, each.certificate(), each.nodes, at) for at, each in enumerate(searches, start)
        ]

    def _score_the_rest(self, response: Tokens, path: Ints) -> Stages[None]:
        """Score the response's tokens that no race has listed."""
        places = [at for at, position in enumerate(self._positions) if position["logprob"] is None]
        if places:
            ones, tokens = np.ones(len(places), dtype=np.int64), np.array(response)[places]
            yield [
                step := Step(
                    Query(self._prompt, path[places], Given(), ones, np.full(len(places), -np.inf), tokens)
                )
            ]
            for at, score in zip(places, step.children.logprobs.tolist(), strict=True):
                self._positions[at]["logprob"] = score

    def _piece(self, response: Tokens, at: int) -> str:
        """A token's text. A character that spans tokens belongs to the last of them."""
        text = self._engine.decode(response[self._spelled : at + 1])
        if text.endswith("\ufffd") and at - self._spelled < 3:
            return ""
        self._spelled = at + 1
        return text

    def _record(self, race: _Race, response: Tokens) -> None:
        at, decode, (leaders, certificate, nodes, skip, own) = len(self._positions), self._engine.decode, race
        for each in filter(None, (leaders.runner_up, leaders.best)):
            if each.tokens[skip:] == response[at : at + 1]:
                own = each.logprob
            else:
                self.rivals[at] = replace(each, tokens=each.tokens[skip:])
        best, runner_up = (decode(r.tokens[skip:]) if r else None for r in (leaders.best, leaders.runner_up))
        self._positions.append(
            Position(
                text=self._piece(response, at),
                logprob=own,
                gap=certificate.gap,
                proven=certificate.status == "exact",
                best=best,
                runner_up=runner_up,
            )
        )
        self._nodes += nodes
        self._low = min(self._low, math.inf if certificate.low is None else certificate.low)
        self._high = min(self._high, math.inf if certificate.high is None else certificate.high)
        if certificate.gap is not None and certificate.gap < self._weakest[0]:
            self._weakest = certificate.gap, at, leaders, skip
