"""A random order for a run's prompts, so that those reached at any time are a sample of all.

It is a cluster sample. Prompts that begin with the same long text stay together, for the prefix cache.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kdps.arrays import Ints
from kdps.models.prefixes import shared_length
from kdps.store.prompt_table import PromptTable

LONG_PREFIX = 256  # Characters, beyond those that all prompts begin with.
LARGEST_CLUSTER = 32  # Distinct prompts. Larger clusters would save little more, and leave too few of them.


class Order(NamedTuple):
    indices: Ints  # Of all prompts, as they are taken.
    clusters: Ints  # By a prompt's index. Equal prompts share one, as they share their draws.


def random_order(prompts: PromptTable, seed: int) -> Order:
    texts = prompts.whole_texts()
    common = shared_length(list(pc.min_max(texts).as_py().values()))
    ranks = _ranks(texts)
    prefixes = _ranks(pc.utf8_slice_codeunits(texts, common, common + LONG_PREFIX))
    lowest = np.full(len(prompts), len(prompts))
    np.minimum.at(lowest, prefixes, ranks)
    clusters = ranks - (ranks - lowest[prefixes]) % LARGEST_CLUSTER
    places = np.random.default_rng(seed % 2**64).permutation(len(prompts))
    return Order(np.lexsort([ranks, places[clusters]]), clusters)


def _ranks(texts: pa.ChunkedArray) -> Ints:
    """Each text's place among the distinct ones, once sorted."""
    ranks: Ints = pc.rank(texts, tiebreaker="dense").to_numpy().astype(np.int64) - 1
    return ranks
