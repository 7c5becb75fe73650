"""`--template`: a prompt built from several columns."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kdps.cells import fold, is_missing, lookup
from kdps.errors import KdpsError

LISTING = "{choices:labelled}"
LISTED = "choices"  # Its name in --fields.
# {name}, or {{name}} for that text itself. Braces around quotes or a colon are JSON or code.
PLACEHOLDER = re.compile(
    r"""\{\{(?P<literal>[^{}"':\n]+)\}\}|\{(?P<field>[^{}"':\n]+)\}|(?P<listing>\{choices:labell?ed\})"""
)


def fields_of(template: str) -> list[str]:
    named = (match["field"] for match in PLACEHOLDER.finditer(template) if match["field"])
    fields = list(dict.fromkeys(named))
    if fields:
        return fields
    raise KdpsError("--template names no column. Put one in braces, as in 'Q: {question} A:'.")


def has_listing(template: str | None) -> bool:
    return any(match["listing"] for match in PLACEHOLDER.finditer(template or ""))


class Part(NamedTuple):
    """A piece of a prompt: the template's own text, a `field`'s cell, or the list of choices."""

    text: str
    field: str | None = None
    is_listing: bool = False


def parts_of(
    template: str, row: Mapping[str, object], listing: str = "", place: str = "A row"
) -> Iterator[Part]:
    """The template filled from a row. Braces in a cell stay."""
    end = 0
    for match in PLACEHOLDER.finditer(template):
        yield Part(template[end : match.start()])
        end = match.end()
        field = match["field"]
        if field:
            yield Part(_cell(row, field, place), field)
        elif match["listing"]:
            yield Part(listing, is_listing=True)
        else:
            yield Part(f"{{{match['literal']}}}")
    yield Part(template[end:])


def built(template: str, row: Mapping[str, object], listing: str = "", place: str = "A row") -> str:
    return "".join(part.text for part in parts_of(template, row, listing, place))


def _cell(row: Mapping[str, object], field: str, place: str) -> str:
    alike = (name for name in row if fold(name) == fold(field))
    value = lookup(row, field if field in row else next(alike, field))
    if is_missing(value):
        raise KdpsError(f"{place}: has no {field!r} for the template. Fill it in, or remove the row.")
    if isinstance(value, str | int | float) or not isinstance(value, Sequence | Mapping):
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=str)
