"""Finds the *trunks* of a pass: long stretches of slots that many of its rows' paths share.

Paths are followed in pages, and each page once, so a longer prompt adds nothing to a row's cost
here.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kdps.arrays import Ints
from kdps.models.tree.pool import NONE, Pool


class Worth(NamedTuple):
    """The least `rows`, `slots`, and their product `pairs`, for which a trunk saves time."""

    rows: int
    slots: int
    pairs: int


ON_A_CPU = Worth(4, 128, 2**12)
ON_A_GPU = Worth(4, 128, 2**16)


class Trunk(NamedTuple):
    """Some `rows` of a pass, and `slots` that all of them see, from the position `start` on."""

    rows: Ints
    slots: Ints
    start: int


def find_trunks(pool: Pool, slots: Ints, worth: Worth) -> list[Trunk]:
    """Find the trunks. A row's come in order, gapless from its first token, and end before it."""
    positions = pool.position[slots]
    if len(slots) < worth.rows or positions.max() < worth.slots:
        return []
    # A page is identified by its last slot.
    last_pages = pool.parent[pool.paths(slots, positions % pool.page + 1)[:, 0]]
    ending = Counter(last_pages.tolist())
    above = _pages_above(pool, list(ending))
    pages = list(_depth_first(above))
    passing = ending.copy()  # How many rows see each page.
    for page in reversed(pages[1:]):
        passing[above[page]] += passing[page]

    firsts = dict(zip(pages, np.cumsum([0, *(ending[page] for page in pages)]).tolist(), strict=False))
    in_order = np.argsort([firsts[page] for page in last_pages.tolist()], kind="stable")
    goes_on = {above[page] for page in pages[1:] if passing[page] == passing[above[page]]}
    trunks = []
    loose = {NONE: 0}  # For each page, the slots up to its end that no trunk has.
    for page in pages[1:]:
        rows = passing[page]
        length = loose[above[page]] + pool.page
        is_worth = rows >= worth.rows and length >= worth.slots and rows * length >= worth.pairs
        loose[page] = length
        if is_worth and page not in goes_on:
            own = np.sort(in_order[firsts[page] : firsts[page] + rows])
            trunks.append(_trunk(pool, own, page, length, above))
            loose[page] = 0
    return trunks


def _pages_above(pool: Pool, pages: Sequence[int]) -> dict[int, int]:
    """Map these pages, and all their ancestors, to the page before."""
    above = {}
    for page in pages:
        while page != NONE and page not in above:
            above[page] = pool.page_back.item(page)
            page = above[page]
    return above


def _depth_first(above: Mapping[int, int]) -> Iterator[int]:
    """NONE, and then the pages, each directly before those that follow it."""
    below = defaultdict(list)
    for page, before in above.items():
        below[before].append(page)
    waiting = [NONE]
    while waiting:
        page = waiting.pop()
        yield page
        waiting += below[page]


def _trunk(pool: Pool, rows: Ints, last: int, length: int, above: Mapping[int, int]) -> Trunk:
    pages = [last]
    while len(pages) * pool.page < length:
        pages.append(above[pages[-1]])
    slots = pool.paths(np.array(pages[::-1]), np.full(len(pages), pool.page))
    return Trunk(rows, slots.ravel().astype(np.int64), pool.position.item(last) + 1 - length)
