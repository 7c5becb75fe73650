"""The responses behind the best two, among which the exact plane finds its third outcome."""

import math
from typing import NamedTuple, TypedDict

from kdps.models.engine import Engine
from kdps.runner.races import response_text
from kdps.search.best_first import Search
from kdps.search.exact import ExactSearch
from kdps.search.leaders import Leaders, Response
from kdps.search.tasks import Stages

RANKED = 16  # Responses.
MOST_NODES = 10  # To find them, once the gap is known.


class Ranked(TypedDict):
    answer: str
    logprob: float
    right: bool


class Ranking(NamedTuple):
    ranked: list[Ranked]
    rest: float | None  # No other response is likelier. None if there is no other.
    nodes: int


def ranking_of(engine: Engine, done: Search, budget: int) -> Stages[Ranking]:
    """The likeliest responses that a finished search has seen, or that a few more nodes find."""
    target = done.leaders.target
    known = [done.leaders.best, done.leaders.runner_up, *((target.right, target.wrong) if target else ())]
    search = done
    if not done.leaders.ranked and budget > 0:
        search = ExactSearch(
            done.prompt, done.stopping, min(MOST_NODES, budget), leaders=Leaders(ranked=RANKED)
        )
        yield [search]
    # The finished search may have gone deeper than the short one.
    bounds = [max(each.unexplored, each.leaders.floor) for each in (done, search)]

    def entry(response: Response) -> Ranked:
        answer = response_text(engine, response.tokens).strip() if response.key is None else response.key
        return Ranked(
            answer=answer, logprob=response.logprob, right=bool(target and target.is_right(response))
        )

    found = {each.tokens: each for each in [*search.leaders.ranking, *filter(None, known)]}
    rest = min(bounds)
    nodes = 0 if search is done else search.nodes
    return Ranking(list(map(entry, found.values())), rest if rest > -math.inf else None, nodes)
