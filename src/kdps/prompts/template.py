"""`--template`: a prompt built from several columns."""

import json
import re
from collections.abc import Mapping, Sequence

from kdps.cells import is_missing, lookup
from kdps.errors import KdpsError

# {name}, or {{name}} for that text itself. Braces around quotes or a colon are JSON or code, and stay.
_FIELD = re.compile(r"""\{\{([^{}"':\n]+)\}\}|\{([^{}"':\n]+)\}""")


def fields_of(template: str) -> list[str]:
    if fields := list(dict.fromkeys(match[2] for match in _FIELD.finditer(template) if match[2])):
        return fields
    raise KdpsError("--template names no column. Put one in braces, as in 'Q: {question} A:'.")


def built(template: str, columns: Mapping[str, str], row: Mapping[str, object], place: str) -> str:
    """The template filled from a row, where `columns` has the column of each field. Braces in a cell stay."""

    def cell(match: re.Match[str]) -> str:
        if match[1]:
            return f"{{{match[1]}}}"
        value = lookup(row, columns[match[2]])
        if is_missing(value):
            raise KdpsError(f"{place}: has no {match[2]!r} for the template. Fill it in, or remove the row.")
        if isinstance(value, str | int | float) or not isinstance(value, Sequence | Mapping):
            return str(value)
        return json.dumps(value, ensure_ascii=False, default=str)

    return _FIELD.sub(cell, template)
