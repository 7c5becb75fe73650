"""CSV and its kin, whatever the delimiter."""

import csv
from collections.abc import Collection, Iterator
from itertools import islice

from kdps.errors import KdpsError, Notify
from kdps.prompts.files.decoding import lines_of
from kdps.prompts.files.formats import unfenced
from kdps.prompts.files.headers import HEADER_WITHIN, column_names, find_header, named_cells, numbered_titles
from kdps.prompts.limits import MOST_CHARACTERS, too_long
from kdps.prompts.rows import Rows

DELIMITERS = ",;\t|"
_NO_DELIMITER = "\ud800"  # No decoded text holds it.


def csv_rows(text: str, name: str, wanted: Collection[str], notify: Notify) -> Rows:
    """The rows under the header. Where that has one column, no delimiter splits a line."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CHARACTERS))
    text = unfenced(text)
    delimiter, header_line, is_named = _find_header(text, name, wanted)
    head = (cells for line, cells in _records(text, name, delimiter, strict=False) if line == header_line)
    titles = next(head, [])
    spaced = len(titles) > 1 and all(title.startswith(" ") for title in titles[1:])  # As "a, b".
    if len(titles) <= 1:
        delimiter = _NO_DELIMITER
    rows = (row for row in _records(text, name, delimiter, skipinitialspace=spaced) if row[0] >= header_line)
    numbered = [] if is_named else numbered_titles(titles, wanted, name, notify)
    titles = numbered or next(rows, (0, titles))[1]
    names = column_names(titles, name)
    for line, cells in rows:
        if any(cells[len(names) :]):
            raise KdpsError(
                f"{name}, line {line}: {len(cells)} cells, but the header has {len(names)}. "
                f"Put double quotes around text that holds {delimiter!r}."
            )
        yield f"{name}, line {line}", named_cells(names, titles, cells)


def _find_header(text: str, name: str, wanted: Collection[str]) -> tuple[str, int, bool]:
    """The delimiter, the header's line, and whether that names a wanted column."""
    heads: dict[str, list[tuple[int, list[str]]]] = {}
    usual = "\t" if ".tsv" in name.lower() else ","
    for delimiter in sorted(DELIMITERS, key=lambda d: d != usual):
        rows = islice(_records(text, name, delimiter, strict=False), HEADER_WITHIN)
        heads[delimiter] = [row for row in rows if not row[1][0].lower().startswith("sep=")]
    headers = {
        delimiter: header for delimiter, rows in heads.items() if (header := find_header(rows, wanted))
    }
    if headers:
        delimiter = max(headers, key=lambda d: len(headers[d][1]))
        return delimiter, headers[delimiter][0], True
    delimiter = max(heads, key=lambda d: len(heads[d][0][1]) if heads[d] else 0)
    header_line = heads[delimiter][0][0] if heads[delimiter] else 1
    return delimiter, header_line, False


def _records(
    text: str, name: str, delimiter: str, *, strict: bool = True, skipinitialspace: bool = False
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines_of(text), delimiter=delimiter, strict=strict, skipinitialspace=skipinitialspace)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if sum(map(len, islice(lines_of(text), line - 1, reader.line_num))) > MOST_CHARACTERS:
            raise too_long(f"{name}, line {line}") from error
        raise KdpsError(
            f"{name}, line {line}: broken quotes ({error}). Quote the whole cell, and double the quotes in it."
        ) from error
