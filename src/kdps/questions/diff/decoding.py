"""A version's greedy reply, which follows the first version's tokens up to their first divergence."""

from typing import Any, NamedTuple

from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens
from kdps.models.scoring.interface import Divergence, Written
from kdps.runner.races import response_text
from kdps.search.greedy import Greedy
from kdps.search.tasks import Stages
from kdps.sources.tree.source import Tree
from kdps.store.records import Prompt


class Decoded(NamedTuple):
    first: Written
    own: Written
    divergence: Divergence | None  # If this version can read the first one's tokens.
    nodes: int


def decoded(
    tree: Tree, prompt: Prompt, opened: OpenPrompt, key: str, first: Written | None
) -> Stages[Decoded]:
    """Both replies, from the store if it has them and the first version's distributions are still kept."""
    is_lost = first is None and not tree.engine.scorer.has(key)
    question = ["greedy", key, first, tree.stopping_for(prompt).max_length, tree.settings.stops]
    kept = tree.kept(prompt, opened.tokens)
    return kept.once(question, lambda: _decoded(tree, prompt, opened, key, first), _restored, anew=is_lost)


def _decoded(
    tree: Tree, prompt: Prompt, opened: OpenPrompt, key: str, first: Written | None
) -> Stages[Decoded]:
    """Score the `first` version's reply, and go on from where this one diverges. The first writes it first."""
    engine = tree.engine
    scorer = engine.scorer
    stopping = tree.stopping_for(prompt)
    nodes = 0
    found = None
    if first is None:
        writing = Greedy(opened, stopping, listed=scorer.listed, with_states=True)
        yield [writing]
        first = _written(engine, writing)
        nodes = writing.nodes
        found = scorer.keep(key, first, writing.steps)
    elif first.tokens and scorer.can_read(first.tokens):
        found = scorer.against(key, opened.tokens, first.tokens)
    else:
        going_on = Greedy(opened, stopping)
        yield [going_on]
        return Decoded(first, _written(engine, going_on), None, going_on.nodes)
    if not found:
        raise tree.nan_error()
    going_on = Greedy(opened, stopping, _up_to_divergence(first.tokens, found))
    yield [going_on]
    return Decoded(first, _written(engine, going_on), found, nodes + going_on.nodes + len(found.kl))


def _restored(stored: list[Any]) -> Decoded:
    first, own = (Written(tuple(prompt), tuple(tokens), *rest) for prompt, tokens, *rest in stored[:2])
    return Decoded(first, own, stored[2] and Divergence(*stored[2]), stored[3])


def _written(engine: Engine, greedy: Greedy) -> Written:
    return Written(
        greedy.prompt.tokens, greedy.tokens, response_text(engine, greedy.tokens), greedy.is_cut_off
    )


def _up_to_divergence(response: Tokens, found: Divergence) -> Tokens:
    """The response as far as the rival follows it, with the rival's own token where it doesn't.

    A token that the first model also prefers in its scoring pass is no divergence: there the two agree.
    """
    for at, (token, first, rival) in enumerate(
        zip(response, found.first_best, found.rival_best, strict=True)
    ):
        if rival not in (token, first):
            return (*response[:at], rival)
    return response
