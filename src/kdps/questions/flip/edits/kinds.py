"""The value of `--edits`."""

from collections.abc import Iterable
from typing import Literal, TypeAlias, get_args

from kdps.errors import KdpsError
from kdps.options.parsing import parse_names

Kind: TypeAlias = Literal[
    "case", "spacing", "punctuation", "quotes", "separator", "order", "labels", "typo", "drop", "variant"
]

KINDS: tuple[Kind, ...] = get_args(Kind)
HARMLESS = KINDS[:7]
OF_THE_LIST = {"order", "labels"}  # These change the listed choices, and no word.
_GROUPS = {"harmless": HARMLESS, "all": KINDS[:-1]}


def parse_edits(value: str | Iterable[str] | None) -> tuple[str, ...]:
    """The kinds that the value names, in their usual order."""
    chosen: set[str] = set()
    for name in parse_names(value):
        if name not in (*KINDS, *_GROUPS):
            raise KdpsError(f"--edits has no kind {name!r}. Choose from {', '.join([*_GROUPS, *KINDS])}.")
        chosen.update(_GROUPS.get(name, [name]))
    return tuple(kind for kind in KINDS if kind in chosen)
