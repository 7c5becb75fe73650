"""Values as the page's JSON holds them."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kdps.escaping import visible

Panel: TypeAlias = dict[str, object]
"""One part of a report, as JSON for the page's scripts, which are its only readers."""

Column: TypeAlias = dict[str, object]
"""A `name` and `cells`. It may have `numbers` to sort by, `groups` to colour by, and `classes` of fixed colours."""


def json_numbers(values: ArrayLike | Sequence[float | None], decimals: int | None = 5) -> list[object]:
    """The array as nested lists, with None for what JSON can't hold."""
    array = np.asarray(values, dtype=float)
    rounded = array if decimals is None else array.round(decimals)
    return list(np.where(np.isfinite(array), rounded.astype(object), np.array(None)).tolist())


def json_texts(texts: Iterable[str | None], *, keep_lines: bool = False) -> list[str | None]:
    return [
        text if not text or text.isprintable() else visible(text, keep_lines=keep_lines) for text in texts
    ]


def column(name: str, values: Sequence[object], *, main: bool = False) -> Column:
    """A column of the table, with numbers too if all its values are. A `main` one follows the prompt."""
    cells = json_texts(map(as_text, values))
    try:
        numbers = [float(cell) if cell else math.nan for cell in cells]
    except ValueError:
        numbers = []
    return {
        "name": visible(name, 60),
        "cells": cells,
        "numbers": json_numbers(numbers, None) or None,
        "main": main,
    }


def as_text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
