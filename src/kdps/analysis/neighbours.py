"""Equal and near embeddings."""

from collections.abc import Iterable
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Ints

BLOCK = 2048  # Rows and columns of the distances that are held at a time.


def distinct_rows(rows: Iterable[NDArray[np.float32]]) -> tuple[Ints, Ints]:
    """The first row of each value, in order, and for every row the place of its value among those."""
    seen: dict[bytes, int] = {}
    places = np.array([seen.setdefault(sha256(row.data).digest(), len(seen)) for row in rows], dtype=np.int64)
    return np.unique(places, return_index=True)[1], places


def nearest(embeddings: NDArray[np.float32], count: int) -> Ints:
    """Each row's `count` nearest other rows, the nearest first.

    Each pair's distance is computed once, in float32, and only those that beat a row's farthest so far are looked at.
    """
    centred = embeddings - embeddings.mean(axis=0)
    halves = np.einsum("ij,ij->i", centred, centred) / 2
    found = np.zeros((len(centred), count), dtype=np.int64)
    distances = np.full(found.shape, np.inf, dtype=np.float32)  # Half their squares.
    blocks = np.array_split(np.arange(len(centred)), -(-len(centred) // BLOCK))

    def offer(rows: Ints, others: Ints, offered: NDArray[np.float32]) -> None:
        own = np.unique(rows)
        rows = np.concatenate([own.repeat(count), rows])
        others, offered = np.append(found[own], others), np.append(distances[own], offered)
        order = np.lexsort((offered, rows))
        best = order[rows[order].searchsorted(own)[:, None] + np.arange(count)]
        found[own], distances[own] = others[best], offered[best]

    for step in range(len(blocks)):  # Each block meets itself first, which gives every row a farthest.
        for first, second in zip(blocks, blocks[step:], strict=False):
            between = centred[first[0] : first[-1] + 1] @ centred[second[0] : second[-1] + 1].T
            np.subtract(halves[first, None], between, out=between)
            between += halves[second]
            if not step:
                np.fill_diagonal(between, np.inf)
                closest = between.argpartition(count - 1, axis=1)[:, :count]
                offer(
                    first.repeat(count),
                    first[closest.ravel()],
                    np.take_along_axis(between, closest, 1).ravel(),
                )
                continue
            rows, columns = np.divmod(np.flatnonzero(between < distances[first, -1:]), len(second))
            offer(first[rows], second[columns], between[rows, columns])
            rows, columns = np.divmod(np.flatnonzero(between < distances[second, -1]), len(second))
            offer(second[columns], first[rows], between[rows, columns])
    return found
