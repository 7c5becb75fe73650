"""The token-level potential along one response, for answers too long to have a likely wording."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypedDict

import numpy as np

from kdps.arrays import Ints
from kdps.cells import lookup
from kdps.errors import KdpsError, PromptError
from kdps.escaping import visible
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import ROOT, Tokens
from kdps.questions.question import Hint, Plan, Question, Row, Span, Spelling
from kdps.questions.results import race_result
from kdps.search.exact import ExactSearch
from kdps.search.forks import Forks
from kdps.search.leaders import Leaders
from kdps.search.rules import Ending, Rules
from kdps.search.tasks import Stages
from kdps.settings.measuring import Settings
from kdps.settings.reading import Thresholds
from kdps.store.manifest import Manifest
from kdps.store.records import Prompt, Result
from kdps.theory.certificate import Certificate

SIDE_BY_SIDE = 512  # Positions of a known response that are searched at once; fewer with a wider window.
# The colour of a token whose gap is under each value. The weakest one is bracketed too, for plain output.
_STYLES = {0.1: "bold red", 0.5: "yellow", 2.0: "cyan"}
AROUND = 200  # Tokens shown on each side of the weakest.


class Position(TypedDict):
    """The race between the two likeliest continuations at one token of the response."""

    text: str  # Of the token that the response has here.
    gap: float | None
    proven: bool
    best: str | None
    runner_up: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceResult(Result):
    """The fields of `Result` describe the weakest `position`."""

    response: str | None = None
    response_tokens: list[int] | None = None
    position: int | None = None
    trace: list[Position] | None = None


class LevelColumn(TypedDict):
    level: str


class Trace(Question[TraceResult]):
    """At which token is one response closest to going another way?"""

    result_type = TraceResult
    length_option = "--window"

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        if manifest.labels is not None:
            raise KdpsError("A classifier gives no text to trace. Use `kdps measure`.")

    @staticmethod
    def applies(settings: Settings) -> bool:
        return settings.level == "token"

    def plan(self, engine: Engine, rules: Rules, prompt: Prompt) -> Plan:
        settings = self.settings
        if settings.response is None:
            length = settings.max_new_tokens + settings.window - 1
            return Plan(lambda opened: _Tracer(engine, rules, opened).stages(None), length, reserve=length)
        text = lookup(prompt.columns, settings.response)
        if not isinstance(text, str) or not text:
            raise PromptError(f"The column {settings.response!r} holds no text to follow. Fill it in.")
        before, (given,) = engine.tokenization.place(prompt, [text])
        length = len(given) + settings.window - 1
        return Plan(
            lambda opened: _Tracer(engine, rules, opened).stages(given),
            length,
            length,
            before,
            [Spelling("response", given)],
        )

    def columns(self) -> list[str]:
        return ["budget", "level", "response", "response_tokens", "position", "trace"]

    def derived(self, result: TraceResult, thresholds: Thresholds) -> LevelColumn:
        return {"level": self.settings.level}

    def legend(self) -> list[Span]:
        colours = ((f"under {gap:g}  ", style) for gap, style in _STYLES.items())
        return [("Tokens by gap: ", ""), *colours, ("⟦weakest⟧", "")]

    def rows(self, result: TraceResult) -> Iterator[Row]:
        if result.trace and result.position is not None:
            yield Row("response", list(_coloured(result.trace, result.position)))
            yield Row("weakest", f"token {result.position + 1:,} of {len(result.trace):,}")
        yield from super().rows(result)

    def hints(self, result: TraceResult) -> Iterator[Hint]:
        if_cut = "so their weakest points may lie later. Raise --max-new-tokens."
        yield from self._ending_hints(result, result.response, result.response_tokens, if_cut)
        yield from super().hints(result)

    def _method(self) -> str:
        return "token level" if self.settings.window == 1 else f"token level, window {self.settings.window}"

    def _responses(self) -> str:
        return "given responses" if self.settings.response else f"greedy, {super()._responses()}"


def _coloured(positions: list[Position], weakest: int) -> Iterator[Span]:
    """The tokens around the weakest, each in the style of its gap."""
    start, end = max(0, weakest - AROUND), weakest + AROUND
    if start:
        yield "… ", ""
    for at, position in enumerate(positions[start:end], start):
        gap, piece = position["gap"], visible(position["text"])
        style = next((style for limit, style in _STYLES.items() if gap is not None and gap < limit), "")
        yield (f"⟦{piece}⟧", f"{style} reverse") if at == weakest else (piece, style)
    if end < len(positions):
        yield " …", ""


class _Race(NamedTuple):
    """The best two continuations at one position."""

    leaders: Leaders
    certificate: Certificate
    nodes: int = 1
    skip: int = 0  # The leaders' first tokens, which are the response's up to that position.


class _Tracer:
    """Follows one response. It keeps a few numbers for each position, and the leaders of the weakest alone."""

    def __init__(self, engine: Engine, rules: Rules, prompt: OpenPrompt) -> None:
        self._engine, self._rules, self._prompt = engine, rules, prompt
        self._positions: list[Position] = []
        self._nodes = self._spelled = 0
        self._low = self._high = math.inf
        self._weakest: tuple[float, int, Leaders, int] = math.inf, 0, Leaders(), 0

    def stages(self, given: Tokens | None) -> Stages[Result]:
        settings = self._engine.settings
        response, ending = (given, None) if given else (yield from self._greedy())
        path = self._prompt.prefixes.path(response)
        width = max(8, SIDE_BY_SIDE // settings.window**3)
        for start in range(len(self._positions), len(response), width):
            nodes = path[start : min(start + width, len(response))]
            for race in (yield from self._races(response, start, nodes, settings.window)):
                self._record(race, response)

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
            yield [forks := Forks(self._prompt, nodes)]
            return [_Race(*race) for race in forks.races]
        budget = self._engine.settings.budget
        searches = [
            ExactSearch(self._prompt, self._rules.up_to(at + window), budget, start=response[:at])
            for at in range(start, start + len(nodes))
        ]
        yield searches
        return [
            _Race(each.leaders, each.certificate(), each.nodes, at) for at, each in enumerate(searches, start)
        ]

    def _piece(self, response: Tokens, at: int) -> str:
        """A token's text. A character that spans tokens belongs to the last of them."""
        text = self._engine.decode(response[self._spelled : at + 1])
        if text.endswith("\ufffd") and at - self._spelled < 3:
            return ""
        self._spelled = at + 1
        return text

    def _record(self, race: _Race, response: Tokens) -> None:
        at, decode, (leaders, certificate, nodes, skip) = len(self._positions), self._engine.decode, race
        best, runner_up = (decode(r.tokens[skip:]) if r else None for r in (leaders.best, leaders.runner_up))
        self._positions.append(
            Position(
                text=self._piece(response, at),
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
