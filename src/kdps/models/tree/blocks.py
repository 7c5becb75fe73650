"""Lays out tree attention as dense blocks.

Each row of a pass attends to its own path of slots. Gathering a path for every row would copy the
prompt once per node. Instead, rows are put in depth-first order and cut into blocks; a block
gathers the union of its rows' paths once, and a mask gives each row its own part. Blocks of similar
size form a group, which is padded to one shape and needs one attention call.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kdps.arrays import Ints
from kdps.models.tree.kernel import ALIGNED
from kdps.models.tree.shapes import power_from

GATHER_COST = 12  # Gathering one slot costs about as much as attending to it from this many rows.
CALL_COST = 6000  # One more attention call, in pairs of a row and a slot.
PADDED_HEIGHTS = (1, 16, 256)
# Of a padded group.
LEAST_BLOCKS = 4
LEAST_WIDTH = 64


@dataclass(frozen=True)
class Group:
    rows: Ints  # [blocks, height]
    slots: Ints  # [blocks, width]
    distance: NDArray[np.int32]  # [blocks, height, width]: from a row back to a slot, or −1


def lay_out(paths: NDArray[np.int32], lengths: Ints, *, padded: bool = False) -> tuple[list[Group], Ints]:
    """Group the rows, and say where each row comes in the groups' flattened and joined `rows`.

    `paths` [rows, longest] is padded with −1. Groups that are `padded` have one of a few shapes.
    """
    order = np.argsort(paths.view(f"V{paths[0].nbytes}")[:, 0])
    table = paths[order]
    lengths = lengths[order]
    # Slots shared with the row before. In depth-first order, the rest of a path is new.
    shared = np.zeros_like(lengths)
    shared[1:] = ((table[1:] == table[:-1]) & (table[1:] >= 0)).sum(axis=1)

    heights = [2**power for power in range((len(paths) - 1).bit_length() + 1)]
    height = min(
        PADDED_HEIGHTS if padded else heights,
        key=lambda h: int(_widths(lengths, shared, h).sum()) * (h + GATHER_COST),
    )
    widths = _widths(lengths, shared, height)
    shared[::height] = 0
    columns = np.arange(table.shape[1])
    owner, position = np.nonzero((columns >= shared[:, None]) & (columns < lengths[:, None]))
    union = table[owner, position]
    starts = np.cumsum(widths) - widths

    groups = []
    for blocks in _similar(widths, height):
        width = -(-int(widths[blocks].max()) // ALIGNED) * ALIGNED
        if padded:
            blocks = np.resize(blocks, power_from(LEAST_BLOCKS, len(blocks)))
            width = power_from(LEAST_WIDTH, width)
        rows = np.minimum(blocks[:, None] * height + np.arange(height), len(paths) - 1)
        column = np.arange(width)
        real = column < widths[blocks, None]
        entry = starts[blocks, None] + column * real
        slots = union[entry]
        positions = position[entry]
        visible = (table[rows[:, :, None], positions[:, None]] == slots[:, None]) & real[:, None]
        distance = np.where(visible, lengths[rows][:, :, None] - 1 - positions[:, None], -1)
        groups.append(Group(order[rows], slots.astype(np.int64), distance.astype(np.int32)))
    joined = np.concatenate([group.rows.ravel() for group in groups])
    return groups, np.unique(joined, return_index=True)[1]


def _widths(lengths: Ints, shared: Ints, height: int) -> Ints:
    """How many slots each block needs."""
    widths: Ints = np.add.reduceat(lengths - shared, np.arange(0, len(lengths), height)) + shared[::height]
    return widths


def _similar(widths: Ints, height: int) -> list[Ints]:
    """Split the blocks, widest first, wherever a new call costs less than padding the rest."""
    order = np.argsort(-widths)
    cuts = []
    widest = widths[order[0]]
    for at, width in enumerate(widths[order].tolist()):
        saved = (widest - width) * (len(order) - at) * (height + GATHER_COST)
        if saved > CALL_COST and width < 0.75 * widest:
            cuts.append(at)
            widest = width
    return np.split(order, cuts)
