"""The token-level potential along one response, for answers too long to have a likely wording."""

import math

from kdps.errors import PromptError
from kdps.models.interface import OpenPrompt, Tokens
from kdps.models.language import TextEngine
from kdps.questions.results import Context, Plan
from kdps.search.exact import ExactSearch
from kdps.search.leaders import Leaders
from kdps.search.tasks import Stages
from kdps.store.records import Position, Prompt, Result
from kdps.theory.certificate import Certificate

SIDE_BY_SIDE = 512  # Positions of a known response that are searched at once; fewer with a wider window.


def plan_trace(context: Context, engine: TextEngine, prompt: Prompt) -> Plan:
    settings, given = context.settings, None
    if settings.response is not None:
        text = prompt.columns.get(settings.response)
        given = engine.text.encode_response(text) if isinstance(text, str) and text else ()
        if not given:
            raise PromptError(f"The column {settings.response!r} holds no text to follow. Fill it in.")
    length = (len(given) if given else settings.max_new_tokens) + settings.window - 1
    return Plan(lambda opened: _Trace(context, opened).stages(given), length, reserve=length)


class _Trace:
    """Keeps a few numbers for each position, and the search of the weakest alone."""

    def __init__(self, context: Context, prompt: OpenPrompt) -> None:
        self._context, self._prompt = context, prompt
        self._positions: list[Position] = []
        self._nodes = self._spelled = 0
        self._low = self._high = math.inf
        self._weakest: tuple[float, int, Leaders] = math.inf, 0, Leaders()

    def stages(self, given: Tokens | None) -> Stages[Result]:
        settings, response, ending = self._context.settings, given or (), None
        while not given and ending is None:
            yield [search := self._search(response, 1)]
            if search.leaders.best is None:
                break
            response = search.leaders.best.tokens
            if settings.window == 1:
                self._record(search, response)
            verdict = self._context.rules.judge(response)
            ending = None if verdict == "open" else verdict

        width = max(8, SIDE_BY_SIDE // settings.window**3)
        for start in range(len(self._positions), len(response), width):
            positions = range(start, min(start + width, len(response)))
            yield (searches := [self._search(response[:at], settings.window) for at in positions])
            for search in searches:
                self._record(search, response)

        gap, position, leaders = self._weakest
        low, high = (None if end == math.inf else end for end in (self._low, self._high))
        return self._context.result(
            leaders,
            Certificate("exact" if low == high else "bounded", None if gap == math.inf else gap, low, high),
            skip=position,
            best_ending=ending,
            nodes=self._nodes,
            budget=settings.budget,
            note=None if leaders.runner_up else "No position has a rival.",
            response=self._context.engine.decode(response),
            response_tokens=list(response),
            position=position if leaders.runner_up else None,
            trace=self._positions,
        )

    def _search(self, start: Tokens, window: int) -> ExactSearch:
        rules = self._context.rules.up_to(len(start) + window)
        return ExactSearch(self._prompt, rules, self._context.settings.budget, start=start)

    def _piece(self, response: Tokens, at: int) -> str:
        """A token's text. A character that spans tokens belongs to the last of them."""
        text = self._context.engine.decode(response[self._spelled : at + 1])
        if text.endswith("\ufffd") and at - self._spelled < 3:
            return ""
        self._spelled = at + 1
        return text

    def _record(self, search: ExactSearch, response: Tokens) -> None:
        at, decode, certificate = len(self._positions), self._context.engine.decode, search.certificate()
        best, runner_up = (
            decode(r.tokens[at:]) if r else None for r in (search.leaders.best, search.leaders.runner_up)
        )
        self._positions.append(
            Position(
                text=self._piece(response, at),
                gap=certificate.gap,
                proven=certificate.status == "exact",
                best=best,
                runner_up=runner_up,
            )
        )
        self._nodes += search.nodes
        self._low = min(self._low, math.inf if certificate.low is None else certificate.low)
        self._high = min(self._high, math.inf if certificate.high is None else certificate.high)
        if certificate.gap is not None and certificate.gap < self._weakest[0]:
            self._weakest = certificate.gap, at, search.leaders
