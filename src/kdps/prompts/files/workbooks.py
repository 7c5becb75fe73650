"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice

import openpyxl
from openpyxl.cell import Cell
from openpyxl.worksheet.worksheet import Worksheet

from kdps.errors import KdpsError, Notify, first_line
from kdps.prompts.files.headers import (
    HEADER_WITHIN,
    NumberedCells,
    column_names,
    find_header,
    named_cells,
    numbered_titles,
)
from kdps.prompts.limits import check_size
from kdps.prompts.rows import Rows

_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # How Excel stores a control character.


def workbook_rows(data: bytes, name: str, wanted: Collection[str], notify: Notify) -> Rows:
    """The rows of the first sheet that names a wanted column, or else the first with any."""
    try:
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
        check_size(sum(member.file_size for member in members), name)
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            heads = {
                sheet: head for sheet in sheets if (head := list(islice(_records(sheet), HEADER_WITHIN)))
            }
        if not heads:
            return
        headers = {sheet: find_header(head, wanted) for sheet, head in heads.items()}
        sheet = min(headers, key=lambda sheet: headers[sheet] is None)
        if len(heads) > 1:
            notify(f"Of the {len(heads)} sheets in {name}, only {sheet.title!r} is read.")
        header_line, first = headers[sheet] or heads[sheet][0]
        numbered = [] if headers[sheet] else numbered_titles(first, wanted, name, notify)
        records = (record for record in _records(sheet) if record[0] >= header_line)
        yield from _rows(records, numbered, name)
    except KdpsError:
        raise
    except Exception as error:  # From zipfile, the XML parser or openpyxl.
        raise KdpsError(
            f"{name} can't be read as a workbook ({first_line(error)[:160]}). "
            "Save it again as .xlsx, without a password."
        ) from error


def _rows(records: Iterator[NumberedCells], numbered: list[str], name: str) -> Rows:
    titles = numbered or [str(cell) for cell in next(records)[1]]
    names = column_names(titles, name)
    for line, cells in records:
        if len(cells) > len(titles):
            titles += [""] * (len(cells) - len(titles))
            names = column_names(titles, name)
        yield f"{name}, row {line}", named_cells(names, titles, cells)


def _records(sheet: Worksheet) -> Iterator[NumberedCells]:
    sheet.reset_dimensions()  # Some programs store wrong ones.
    for line, row in enumerate(sheet.iter_rows(), 1):
        cells = [_value(cell) for cell in row]
        if any(str(cell).strip() for cell in cells):
            yield line, cells


def _value(cell: Cell) -> object:
    """The text that the cell shows. A date or a formatted number is returned as its value."""
    value = cell.value
    if value is None or isinstance(value, str):
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value or "")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and cell.number_format in ("General", "@"):
        return f"{value:.15g}"
    return value
