"""Parsers that turn a file's text into rows, each with the place that an error would name."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeAlias

from kdps.errors import KdpsError
from kdps.prompts.decoding import split_lines
from kdps.prompts.rows import PROMPT_COLUMNS, fold

Rows: TypeAlias = Iterator[tuple[str, Any]]

DELIMITERS = ",;\t|"
HEADER_WITHIN = 20  # Rows.


def text_rows(text: str, name: str) -> Rows:
    for number, line in enumerate(split_lines(text), 1):
        if line.strip():
            yield f"{name}, line {number}", line


def json_rows(text: str, name: str) -> Rows:
    """One JSON list, or JSON Lines. People save either under the other's ending."""
    text = _unfenced(text)
    if re.match(r"\s*\[", text) and not re.match(r'\s*\[\s*\{\s*"(role|content)"', text):
        for number, row in enumerate(_parse_json(text, name, "It must hold one JSON list of prompts."), 1):
            yield f"{name}, item {number}", row
    else:
        for place, line in text_rows(text, name):
            yield place, _parse_json(line, place, "Each line must be one JSON object or string.")


def csv_rows(text: str, name: str, column: str | None) -> Rows:
    """The header is the first row that names a prompt column, under whichever delimiter makes it do so."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    text = _unfenced(text)
    delimiter, header_line = _find_header(text, name, column)
    titles = next(
        (cells for line, cells in _records(text, name, delimiter, strict=False) if line == header_line), []
    )
    spaced = len(titles) > 1 and all(title.startswith(" ") for title in titles[1:])  # Typed as "a, b".
    rows = (row for row in _records(text, name, delimiter, skipinitialspace=spaced) if row[0] >= header_line)
    _, titles = next(rows, (0, titles))
    header = [title.strip() or f"column_{at + 1}" for at, title in enumerate(titles)]
    if doubled := [title for title, count in Counter(header).items() if count > 1]:
        raise KdpsError(f"{name} has two columns called {doubled[0]!r}. Rename one of them.")
    for line, cells in rows:
        if any(cells[len(header) :]) or (len(header) == 1 and len(cells) > 1):
            raise KdpsError(
                f"{name}, line {line}: {len(cells)} cells, but the header has {len(header)}. "
                f"Put double quotes around text that holds {delimiter!r}."
            )
        named = zip(header, titles, cells + [""] * len(header), strict=False)
        yield f"{name}, line {line}", {key: cell for key, title, cell in named if title.strip() or cell}


def _find_header(text: str, name: str, column: str | None) -> tuple[str, int]:
    wanted = {fold(column)} if column else {*PROMPT_COLUMNS, "chosen"}
    heads: dict[str, list[tuple[int, list[str]]]] = {}
    for delimiter in sorted(DELIMITERS, key=lambda d: d != ("\t" if ".tsv" in name.lower() else ",")):
        rows = islice(_records(text, name, delimiter, strict=False), HEADER_WITHIN)
        heads[delimiter] = [row for row in rows if not row[1][0].lower().startswith("sep=")]
    named = [
        # A title may itself be a word like "Questions", so a row that is all there is on its line comes last.
        (len(cells) == 1, line, -len(cells), rank, delimiter)
        for rank, (delimiter, rows) in enumerate(heads.items())
        for line, cells in rows
        if wanted & set(map(fold, cells))
    ]
    if named:
        _, line, _, _, delimiter = min(named)
        return delimiter, line
    delimiter = max(heads, key=lambda d: len(heads[d][0][1]) if heads[d] else 0)
    return delimiter, heads[delimiter][0][0] if heads[delimiter] else 1


def _records(
    text: str, name: str, delimiter: str, *, strict: bool = True, skipinitialspace: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """The rows that aren't blank, each with the line that it starts on."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, strict=strict, skipinitialspace=skipinitialspace
    )
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise KdpsError(
            f"{name}, line {line}: broken quotes ({error}). Quote the whole cell, and double the quotes in it."
        ) from error


def _unfenced(text: str) -> str:
    """Without a Markdown code fence around the whole. Line numbers stay as they are."""
    fenced = re.fullmatch(r"```\w*(\r?\n.*\n)```\s*", text, re.DOTALL)
    return fenced[1] if fenced else text


def _parse_json(text: str, place: str, remedy: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        at = f"line {error.lineno}, " if "\n" in text else ""
        raise KdpsError(
            f"{place}: not valid JSON ({error.msg} at {at}column {error.colno}). {remedy}"
        ) from error
    except (RecursionError, ValueError) as error:
        raise KdpsError(
            f"{place}: nested too deeply, or holds a number too long to read. {remedy}"
        ) from error
