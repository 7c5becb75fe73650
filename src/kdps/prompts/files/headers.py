"""From the cells of a table to rows with named columns."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeAlias

from kdps.errors import KdpsError
from kdps.prompts.rows import fold

NumberedCells: TypeAlias = tuple[int, Sequence[object]]
"""The number of a line that isn't blank, and its cells."""

HEADER_WITHIN = 20  # Records.


def header_ranks(
    records: Iterable[NumberedCells], wanted: Collection[str]
) -> Iterator[tuple[bool, int, int]]:
    """A rank for each record that names a wanted column. The lowest is the likeliest header, and holds its line.

    A title may itself be a word like "Prompts", so a cell that is all there is on its line comes last.
    """
    for line, cells in records:
        names = [name for cell in cells if (name := fold(str(cell)))]
        if any(name in wanted for name in names):
            yield len(names) == 1, line, -len(names)


def column_names(titles: list[str], name: str) -> list[str]:
    names = [title.strip() or f"column_{at + 1}" for at, title in enumerate(titles)]
    if doubled := [title for title, count in Counter(names).items() if count > 1]:
        raise KdpsError(f"{name} has two columns called {doubled[0]!r}. Rename one of them.")
    return names


def named_cells(names: list[str], titles: list[str], cells: Sequence[object]) -> dict[str, object]:
    """The cells by column. A column without a title counts only where it holds something."""
    named = zip(names, titles, [*cells, *[""] * len(names)], strict=False)
    return {key: cell for key, title, cell in named if title.strip() or cell != ""}
