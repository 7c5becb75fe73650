"""Selects each node's next tokens from its logits, in batches and without sorting the vocabulary.

Off the CPU, the host knows every shape beforehand. So it synchronises with the device only once a
pass, to fetch the results in one copy.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kdps.arrays import Floats, Ints, owners, spans
from kdps.errors import KdpsError
from kdps.models.devices import download, upload
from kdps.models.interface import (
    NO_PENALTIES,
    Children,
    Draws,
    Given,
    OpenPrompt,
    Penalties,
    Query,
    Sampler,
    Top,
    Wanted,
    as_given,
)
from kdps.models.local.folding import folded
from kdps.models.local.sampling import draw, draw_chances
from kdps.models.penalising import penalise
from kdps.models.prefixes import ROOT, Tokens

# Logits at a time: few enough for a CPU's cache, or enough to hide a GPU's kernel launches.
CPU_CHUNK = 2**21
GPU_CHUNK = 2**24
GPU_CHUNKS = 8  # The most in a pass of rows that ask alike.
LEAST_COLUMNS = 64  # Of a folded row. Fewer can't fill a CPU's vectors.
_COUNTS = 4 ** np.arange(1, 16)  # The k of a top-k is rounded up to these, to have few shapes.


class _Chosen(NamedTuple):
    """Children on the device. `rows` has each child's row, and `rest` bounds each row's others."""

    rows: Ints
    tokens: Tensor
    logprobs: Tensor
    rest: Tensor


class _Fetch(NamedTuple):
    """A pass's pending copy to the host: tokens, log-probabilities, rests and hidden states."""

    wait: Callable[[], NDArray[np.float32]]
    parents: Ints  # The place of each child's node.
    places: Ints
    embedded: Ints  # The places whose hidden states become embeddings.


class Answers:
    """Collects the answers to a batch of queries. A *place* is a node's index in the batch."""

    def __init__(self, queries: Sequence[Query], penalties: Penalties = NO_PENALTIES) -> None:
        self._queries = queries
        self._penalties = penalties
        sizes = np.array([len(query.nodes) for query in queries])
        self.starts: Ints = np.append(0, sizes.cumsum())  # Each query's first place, then the end.
        kinds = [(query.wanted, query.under) for query in queries]
        self._kinds = list(dict.fromkeys(kinds))
        self._kind = np.repeat([self._kinds.index(kind) for kind in kinds], sizes)
        self._embeds = np.concatenate([(query.nodes == ROOT) | query.embeds for query in queries])
        self._counts = np.concatenate([query.counts for query in queries])
        self._floors = np.concatenate([query.floors for query in queries])
        self._numbers = np.concatenate([query.numbers for query in queries])
        is_top = np.array([isinstance(kind, Top) for kind, _ in self._kinds])[self._kind]
        numbered = np.where(is_top, 0, self._counts)
        self._first_number = numbered.cumsum() - numbered
        self._rounded = np.where(is_top, _COUNTS.searchsorted(self._counts), 0)  # Into `_COUNTS`.
        self._before = _tokens_before(queries) if penalties else []
        self._fetches: list[_Fetch] = []

    def add(self, places: Ints, logits: Tensor, hidden: Tensor) -> None:
        """Choose the children of the nodes at these places. Overwrites their rows of logits."""
        device = logits.device
        chosen = []
        answered = []
        for rows, (wanted, under), count in self._chunks(places, logits):
            if rows[-1] - rows[0] < len(rows):  # They are consecutive.
                logprobs = logits[rows[0] : rows[-1] + 1]
            else:
                logprobs = logits.index_select(0, upload(rows, device))
            logprobs = logprobs.float().contiguous()
            if self._penalties and wanted != Given(raw=True):
                penalise(logprobs, self._penalties, [self._before[place] for place in places[rows]])
            torch.log_softmax(logprobs, dim=1, out=logprobs)
            broken = logprobs[:, 0].isnan()
            if under:
                logprobs = draw_chances(logprobs, under).log_()
            chosen.append(self._choose(logprobs, places[rows], wanted, count))
            chosen[-1].rest.masked_fill_(broken, torch.nan)
            answered.append(places[rows])
        embedded = np.flatnonzero(self._embeds[places])
        parts = [
            *(each.tokens.float() for each in chosen),  # Ids are exact to 2²⁴.
            *(each.logprobs for each in chosen),
            *(each.rest for each in chosen),
            hidden[upload(embedded, hidden.device)].to(device, torch.float32).flatten(),
        ]
        parents = np.concatenate([own[each.rows] for own, each in zip(answered, chosen, strict=True)])
        self._fetches.append(
            _Fetch(download(torch.cat(parts)), parents, np.concatenate(answered), places[embedded])
        )

    def collect(self) -> list[Children]:
        """Wait for each query's children, and set the embedding of prompts whose root was asked."""
        rest = np.empty(self.starts[-1], dtype=np.float32)
        tokens = []
        logprobs = []
        for wait, parents, places, embedded in self._fetches:
            ends = np.cumsum([len(parents), len(parents), len(places)])
            floats, values, rest[places], hidden = np.split(wait(), ends)
            tokens.append(floats)
            logprobs.append(values)
            for at, query in enumerate(self.starts.searchsorted(embedded, side="right") - 1):
                self._queries[query].prompt.embedding = hidden.reshape(len(embedded), -1)[at].copy()

        parents = np.concatenate([fetch.parents for fetch in self._fetches])
        order = parents.argsort(kind="stable")
        parents = parents[order]
        ids = np.concatenate(tokens)[order].astype(np.int64)
        values = np.concatenate(logprobs)[order]
        node_ranges = pairwise(self.starts.tolist())
        child_ranges = pairwise(parents.searchsorted(self.starts).tolist())
        return [
            Children(parents[a:b] - start, ids[a:b], values[a:b], rest[start:end])
            for (start, end), (a, b) in zip(node_ranges, child_ranges, strict=True)
        ]

    def _chunks(
        self, places: Ints, logits: Tensor
    ) -> Iterator[tuple[Ints, tuple[Wanted, Sampler | None], int]]:
        """Group the rows that ask for the same. Yields rows, their request and the k of top-k."""
        elements = CPU_CHUNK if logits.is_cpu else max(GPU_CHUNK, logits.numel() // GPU_CHUNKS)
        size = max(1, elements // logits.shape[1])
        groups = self._kind[places] * len(_COUNTS) + self._rounded[places]
        for group in np.flatnonzero(np.bincount(groups)).tolist():
            kind, rounded = divmod(group, len(_COUNTS))
            rows = np.flatnonzero(groups == group)
            for start in range(0, len(rows), size):
                yield rows[start : start + size], self._kinds[kind], _COUNTS.item(rounded)

    def _choose(self, logprobs: Tensor, places: Ints, wanted: Wanted, count: int) -> _Chosen:
        floors = self._floors[places]
        counts = self._counts[places]
        if isinstance(wanted, Top):
            return _top(logprobs, wanted, count, floors)
        numbers = self._numbers[spans(self._first_number[places], counts)]
        return _numbered(logprobs, wanted, owners(counts), numbers, floors)


def _tokens_before(queries: Sequence[Query]) -> list[tuple[Tokens, Ints]]:
    """The prompt and the prefix of the node at each place."""
    asked: dict[OpenPrompt, list[int]] = defaultdict(list)
    for query in queries:
        asked[query.prompt] += query.nodes.tolist()
    prefixes = {prompt: prompt.prefixes.recall(nodes) for prompt, nodes in asked.items()}
    return [
        (query.prompt.tokens, prefixes[query.prompt][node])
        for query in queries
        for node in query.nodes.tolist()
    ]


def _numbered(logprobs: Tensor, wanted: Draws | Given, rows: Ints, numbers: Ints, floors: Floats) -> _Chosen:
    """One child for each number (a uniform to sample with, or a given token), in its row."""
    device = logprobs.device
    flat = logprobs.view(-1)
    given = as_given(numbers) if isinstance(wanted, Draws) else numbers  # Negative if sampled.
    if given.max() >= logprobs.shape[1]:
        raise KdpsError(f"The model has no token {given.max()}. Check that the tokenizer is its own.")
    if isinstance(wanted, Given):
        tokens = upload(given, device)
    elif given.max() < 0:
        tokens = draw(logprobs, wanted.sampler, rows, numbers, floors)
    else:
        tokens = upload(given, device)
        drawn = np.flatnonzero(given < 0)
        sampled = draw(logprobs, wanted.sampler, rows[drawn], numbers[drawn], floors)
        tokens[upload(drawn, device)] = sampled
    entries = upload(rows * logprobs.shape[1], device) + tokens
    values = flat.index_select(0, entries)
    flat.index_fill_(0, entries, -torch.inf)
    return _Chosen(rows, tokens, values, logprobs.amax(dim=1))


def _top(logprobs: Tensor, wanted: Top, count: int, floors: Floats) -> _Chosen:
    """The tokens that are always wanted, and the top `count` of the others."""
    height, vocabulary = logprobs.shape
    known = [token for token in wanted.also if token < vocabulary]
    always = upload(np.array(known, dtype=np.int64), logprobs.device)
    values = logprobs.index_select(1, always).flatten()
    logprobs.index_fill_(1, always, -torch.inf)
    top = _top_by_threshold(logprobs, count, floors) if logprobs.is_cpu else _top_k(logprobs, count)
    return _Chosen(
        np.concatenate([top.rows, np.arange(height).repeat(len(always))]),
        torch.cat([top.tokens, always.repeat(height)]),
        torch.cat([top.logprobs, values]),
        top.rest,
    )


def _top_k(logprobs: Tensor, count: int) -> _Chosen:
    """Each row's top `count` tokens, found in the `count` folded columns with the top maxima."""
    height, vocabulary = logprobs.shape
    if vocabulary < 16 * count:
        values, tokens = logprobs.topk(min(count, vocabulary), dim=1, sorted=False)
    else:
        columns = 2 ** ((vocabulary * count).bit_length() // 2)
        every = torch.arange(vocabulary, device=logprobs.device)
        best = folded(logprobs, columns).amax(dim=1).topk(count, dim=1, sorted=False).indices
        whole = vocabulary // columns * columns
        tokens = (every[:whole:columns, None] + best[:, None]).flatten(1)
        tokens = torch.cat([tokens, every[whole:].expand(height, -1)], dim=1)
        values, places = logprobs.gather(1, tokens).topk(count, dim=1, sorted=False)
        tokens = tokens.gather(1, places)
    rest = values.amin(dim=1) if count < vocabulary else values.new_full((height,), -torch.inf)
    return _Chosen(np.arange(height).repeat(values.shape[1]), tokens.flatten(), values.flatten(), rest)


def _top_by_threshold(logprobs: Tensor, count: int, floors: Floats) -> _Chosen:
    """Each row's tokens from its floor up, or else its top `count` and a few more.

    This is several times faster than `topk`. The row is folded into columns. At least `count`
    tokens reach the `count`-th highest of the columns' maxima.
    """
    table = logprobs.numpy()
    vocabulary = logprobs.shape[1]
    cuts = np.nextafter(floors.astype(np.float32), np.float32(-np.inf))
    if count < vocabulary:
        fold = max(1, min(vocabulary // (8 * count), vocabulary // LEAST_COLUMNS))
        maxima = folded(logprobs, vocabulary // fold).amax(dim=1).numpy() if fold > 1 else table
        reaching = np.bitwise_count(np.packbits(maxima >= cuts[:, None], axis=1)).sum(axis=1)
        (crowded,) = (reaching >= count).nonzero()
        maxima = maxima[crowded]
        maxima.partition(-count, axis=1)
        cuts[crowded] = maxima[:, -count]
    entries = np.flatnonzero(table >= np.maximum(cuts, np.finfo(np.float32).min)[:, None])
    rows = entries // vocabulary
    tokens = entries - rows * vocabulary
    return _Chosen(rows, *map(torch.from_numpy, (tokens, table.take(entries), cuts)))
