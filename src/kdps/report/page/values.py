"""Values as the page's JSON holds them."""

import numpy as np
from numpy.typing import ArrayLike

LONGEST_CELL = 200


def json_numbers(values: ArrayLike, decimals: int | None = 5) -> list[object]:
    """The array as nested lists, with None for what JSON can't hold."""
    array = np.asarray(values, dtype=float)
    rounded = array if decimals is None else array.round(decimals)
    return list(np.where(np.isfinite(array), rounded.astype(object), np.array(None)).tolist())
