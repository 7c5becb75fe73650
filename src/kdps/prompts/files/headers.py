"""From the cells of a table to rows with named columns."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import TypeAlias

from kdps.cells import fold
from kdps.errors import KdpsError, Notify

NumberedCells: TypeAlias = tuple[int, Sequence[object]]
"""The number of a line that isn't blank, and its cells."""

HEADER_WITHIN = 20  # Records.


def find_header(records: Sequence[NumberedCells], wanted: Collection[str]) -> NumberedCells | None:
    """The record that is the header and names a wanted column, if there is one.

    The first line is the header unless it looks like a title: it has fewer cells than the line that
    names the column, or a blank line sets that one off. A first line that names the column itself
    gives way only to a wider header right under it, as a title "Prompts" does.
    """
    widths = [sum(bool(str(cell).strip()) for cell in cells) for _, cells in records]
    naming = [at for at, (_, cells) in enumerate(records) if any(fold(str(cell)) in wanted for cell in cells)]
    if not naming:
        return None
    at = naming[0]
    if (
        naming[:2] == [at, at + 1]
        and widths[at] == 1
        and len(records) > at + 2
        and min(widths[at + 1 : at + 3]) > 1
    ):
        at += 1
    set_off = at > 0 and records[at][0] > records[at - 1][0] + 1 and not _spans_lines(records[at - 1])
    is_table = widths[at] == 1 or 1 not in widths[at + 1 : at + 2] or len(records[at + 1][1]) > 1
    under_title = at == 0 or (widths[at] > max(widths[:at]) and is_table) or widths[: at + 1] == [1, 1]
    return records[at] if set_off or under_title else None


def numbered_titles(first: Sequence[object], wanted: Collection[str], name: str, notify: Notify) -> list[str]:
    """The titles 1, 2, … if columns are asked for by number, which means there is no header."""
    if not all(each.isdecimal() for each in wanted):
        return []
    notify(
        f"{name} is read as having no header: its first line is a row, and its columns are 1 to {len(first)}."
    )
    return [str(at + 1) for at in range(len(first))]


def _spans_lines(record: NumberedCells) -> bool:
    return any("\n" in str(cell) for cell in record[1])


def column_names(titles: list[str], name: str) -> list[str]:
    names = [title.strip() or f"column_{at + 1}" for at, title in enumerate(titles)]
    doubled = [title for title, count in Counter(names).items() if count > 1]
    if doubled:
        raise KdpsError(f"{name} has two columns called {doubled[0]!r}. Rename one of them.")
    return names


def named_cells(names: list[str], titles: list[str], cells: Sequence[object]) -> dict[str, object]:
    """The cells by column. A column without a title counts only where it holds something."""
    named = zip(names, titles, [*cells, *[""] * len(names)], strict=False)
    return {key: cell for key, title, cell in named if title.strip() or cell != ""}
