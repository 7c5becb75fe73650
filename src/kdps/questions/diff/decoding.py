"""A version's greedy reply, which follows the first version's tokens up to their first divergence.

A rival's reply may end early, once it has diverged and its answer is settled. The KL is over the first version's
tokens, so it needs no more of the rival's.
"""

from typing import Any, NamedTuple

from kdps.grading.interface import Rule
from kdps.grading.stops import certain_part
from kdps.models.engine import Engine
from kdps.models.interface import OpenPrompt
from kdps.models.prefixes import Tokens
from kdps.models.scoring.interface import Divergence, Written
from kdps.runner.races import response_text
from kdps.search.greedy import Greedy
from kdps.search.stopping import StoppingCriteria
from kdps.search.tasks import Stages
from kdps.sources.tree.source import Tree
from kdps.store.records import Prompt


class Decoded(NamedTuple):
    first: Written
    own: Written
    divergence: Divergence | None  # If this version can read the first one's tokens.
    nodes: int
    is_settled: bool = False  # Whether its own reply was read only as far as its verdict needed.


def decoded(
    tree: Tree, prompt: Prompt, opened: OpenPrompt, key: str, first: Written | None, rule: Rule | None
) -> Stages[Decoded]:
    """Both replies, from the store if it has them and the first version's distributions are still kept.

    A rival's reply is read until that `rule` has settled it, or else whole.
    """
    stopping = tree.stopping_for(prompt)
    if first and first.tokens and rule:
        stopping = _until_settled(stopping, tree.engine, first, rule)
    is_lost = first is None and not tree.engine.scorer.has(key)
    question = ["greedy", key, first, stopping.max_length, tree.settings.stops]
    kept = tree.kept(prompt, opened.tokens)
    found = yield from kept.once(
        question, lambda: _decoded(tree, opened, stopping, key, first), _restored, anew=is_lost
    )
    if found.is_settled and not stopping.is_settled(found.own.tokens):
        return (yield from kept.once(question, lambda: _going_on(tree, opened, stopping, found), anew=True))
    return found


def _until_settled(
    stopping: StoppingCriteria, engine: Engine, first: Written, rule: Rule
) -> StoppingCriteria:
    is_settled = rule.is_settled
    if is_settled is None:
        return stopping

    def settled(tokens: Tokens) -> str | None:
        text = certain_part(engine.decode(tokens), engine.settings.stops)
        may_be_same = first.text.startswith(text) or (first.is_cut_off and text.startswith(first.text))
        return rule.key(text) if text.strip() and not may_be_same and is_settled(text) else None

    return stopping.with_answers(lambda tokens: rule.key(response_text(engine, tokens)), settled)


def _decoded(
    tree: Tree, opened: OpenPrompt, stopping: StoppingCriteria, key: str, first: Written | None
) -> Stages[Decoded]:
    """Score the `first` version's reply, and go on from where this one diverges. The first writes it first."""
    scorer = tree.engine.scorer
    nodes = 0
    if first is None:
        writing = Greedy(opened, stopping, listed=scorer.listed, with_states=True)
        yield [writing]
        first = _written(tree.engine, writing)
        nodes = writing.nodes
        found = scorer.keep(key, first, writing.steps)
    elif first.tokens and scorer.can_read(first.tokens):
        found = scorer.against(key, opened.tokens, first.tokens)
    else:
        return (yield from _going_on(tree, opened, stopping, Decoded(first, _begun(()), None, 0)))
    if not found:
        raise tree.nan_error()
    begun = Decoded(first, _begun(_up_to_divergence(first.tokens, found)), found, nodes + len(found.kl))
    return (yield from _going_on(tree, opened, stopping, begun))


def _going_on(tree: Tree, opened: OpenPrompt, stopping: StoppingCriteria, begun: Decoded) -> Stages[Decoded]:
    greedy = Greedy(opened, stopping, begun.own.tokens)
    yield [greedy]
    return begun._replace(
        own=_written(tree.engine, greedy),
        nodes=begun.nodes + greedy.nodes,
        is_settled=greedy.ending is None and stopping.is_settled(greedy.tokens),
    )


def _restored(stored: list[Any]) -> Decoded:
    first, own = (Written(tuple(prompt), tuple(tokens), *rest) for prompt, tokens, *rest in stored[:2])
    return Decoded(first, own, stored[2] and Divergence(*stored[2]), *stored[3:])


def _begun(tokens: Tokens) -> Written:
    return Written((), tokens, "", False)


def _written(engine: Engine, greedy: Greedy) -> Written:
    text = response_text(engine, greedy.tokens)
    return Written(greedy.prompt.tokens, greedy.tokens, text, greedy.ending == "length")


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
