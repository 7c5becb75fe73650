"""Duplicate embeddings, and k-nearest-neighbour search."""

from collections.abc import Iterable
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Ints

BLOCK = 1024  # Rows and columns of the distances that are held at a time.
# From this many rows on, PCA gives a shortlist, at a cost that doesn't grow with the width.
MANY = 10_000
AXES = 128
SHORTLIST = 20


def distinct_rows(rows: Iterable[NDArray[np.float32]]) -> tuple[Ints, Ints]:
    """The first row of each distinct value, in order, and each row's index among those."""
    seen: dict[bytes, int] = {}
    digests = (sha256(row.data).digest() for row in rows)
    places = np.array([seen.setdefault(digest, len(seen)) for digest in digests], dtype=np.int64)
    return np.unique(places, return_index=True)[1], places


def nearest(embeddings: NDArray[np.float32], count: int) -> Ints:
    """Each row's `count` nearest others, nearest first. Among `MANY` rows a few may be missed."""
    if len(embeddings) < MANY or embeddings.shape[1] <= AXES:
        return _nearest_of_all(embeddings, count)
    sample = embeddings[:: len(embeddings) // MANY]
    mean = sample.mean(axis=0)
    axes = np.linalg.eigh((sample - mean).T @ (sample - mean)).eigenvectors[:, -AXES:]
    shortlists = _nearest_of_all(embeddings @ axes, SHORTLIST)
    found = np.empty((len(embeddings), count), dtype=np.int64)
    for rows in np.array_split(np.arange(len(found)), len(found) // 32):  # To stay in the cache.
        steps = embeddings[shortlists[rows]] - embeddings[rows, None]
        order = np.einsum("ijk,ijk->ij", steps, steps).argsort(axis=1)[:, :count]
        found[rows] = np.take_along_axis(shortlists[rows], order, axis=1)
    return found


def _nearest_of_all(embeddings: NDArray[np.float32], count: int) -> Ints:
    """Each row's `count` nearest other rows, the nearest first.

    Each pair's distance is computed once, in float32, and only those that beat a row's farthest so
    far are looked at.
    """
    centred = embeddings - embeddings.mean(axis=0)
    halves = np.einsum("ij,ij->i", centred, centred) / 2
    ones = np.ones(len(centred), dtype=np.float32)
    # Half a squared distance is |a|²/2 + |b|²/2 - a·b, which is one product of these.
    left = np.column_stack([-centred, halves, ones])
    right = np.column_stack([centred, ones, halves])
    found = np.zeros((len(centred), count), dtype=np.int64)
    distances = np.full(found.shape, np.inf, dtype=np.float32)  # Half their squares.
    blocks = np.array_split(np.arange(len(centred)), -(-len(centred) // BLOCK))

    def offer(rows: Ints, others: Ints, offered: NDArray[np.float32]) -> None:
        own = np.flatnonzero(np.bincount(rows))
        rows = np.concatenate([own.repeat(count), rows])
        others = np.append(found[own], others)
        offered = np.append(distances[own], offered)
        # By row and then by distance. The bits of a float that isn't negative sort as it does.
        order = np.argsort((rows << 32) + offered.clip(min=0).view(np.int32))
        best = order[rows[order].searchsorted(own)[:, None] + np.arange(count)]
        found[own] = others[best]
        distances[own] = offered[best]

    for step in range(len(blocks)):  # Each block meets itself first, to give every row a farthest.
        for first, second in zip(blocks, blocks[step:], strict=False):
            between = left[first[0] : first[-1] + 1] @ right[second[0] : second[-1] + 1].T
            if not step:
                np.fill_diagonal(between, np.inf)
                closest = between.argpartition(count - 1, axis=1)[:, :count]
                offered = np.take_along_axis(between, closest, 1).ravel()
                offer(first.repeat(count), first[closest.ravel()], offered)
                continue
            rows, columns = np.divmod(np.flatnonzero(between < distances[first, -1:]), len(second))
            offer(first[rows], second[columns], between[rows, columns])
            rows, columns = np.divmod(np.flatnonzero(between < distances[second, -1]), len(second))
            offer(second[columns], first[rows], between[rows, columns])
    return found
