"""Proposes next tokens for particles: some with their exact chances, and evenly spread draws for the rest."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from kdps.arrays import Floats, Ints, owners, spans
from kdps.models.interface import Draws, OpenPrompt, Query, Sampler, as_given
from kdps.search.tasks import Stages, Step

SURELY_DRAWN = 1.01  # Expected draws, from which evenly spread ones can't miss a token.


class Proposals(NamedTuple):
    """Distinct `tokens` after each of the `parents`, in order of both, which count through the nodes asked.

    Each has its `chances` under the sampler. Its `factors` are those over the chance that it was proposed.
    """

    parents: Ints
    tokens: Ints
    chances: Floats
    factors: Floats

    def places(self, parents: Ints, tokens: Ints) -> Ints:
        """Where these pairs are, all of which were proposed."""
        return _keys(self.parents, self.tokens).searchsorted(_keys(parents, tokens))


def propose(
    prompt: OpenPrompt,
    sampler: Sampler | None,
    nodes: Ints,
    draws: Ints,
    uniforms: Ints,
    given: Sequence[Collection[int]],
) -> Stages[Proposals]:
    """Each node has that many `draws`, which one of the `uniforms` shifts, and its `given` tokens."""
    counts = draws + np.array([len(each) for each in given])
    rows = owners(counts)
    ranks = spans(np.zeros_like(counts), counts)
    is_given = ranks >= draws[rows]
    numbers = (ranks * 2**32 + uniforms[rows]) // draws[rows]
    numbers[is_given] = as_given(np.fromiter(chain.from_iterable(given), dtype=np.int64))
    no_floors = np.full(len(nodes), -np.inf)
    step = Step(Query(prompt, nodes, Draws(Sampler()), counts, no_floors, numbers, sampler))
    yield [step]

    children = step.children
    _, firsts, places = np.unique(_keys(rows, children.tokens), return_index=True, return_inverse=True)
    parents = rows[firsts]
    chances = np.exp(children.logprobs[firsts].astype(float))
    is_certain = (np.bincount(places, is_given) > 0) | (chances * draws[parents] > SURELY_DRAWN)
    factors = np.where(is_certain | (chances == 0), chances, np.bincount(places) / draws[parents])
    return Proposals(parents, children.tokens[firsts], chances, factors)


def _keys(parents: Ints, tokens: Ints) -> Ints:
    return parents << 32 | tokens
