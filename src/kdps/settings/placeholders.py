"""The placeholders of `--template`."""

import re

from kdps.errors import KdpsError

LISTING = "{choices:labelled}"
LISTED = "choices"  # Its name in --fields.
# {name}, or {{name}} for that text itself. Other braces around quotes or a colon are JSON or code, and stay.
PLACEHOLDER = re.compile(
    r"""\{\{(?P<literal>[^{}"':\n]+)\}\}|\{(?P<field>[^{}"':\n]+)\}|(?P<listing>\{choices:labell?ed\})"""
)


def fields_of(template: str) -> list[str]:
    if fields := list(
        dict.fromkeys(match["field"] for match in PLACEHOLDER.finditer(template) if match["field"])
    ):
        return fields
    raise KdpsError("--template names no column. Put one in braces, as in 'Q: {question} A:'.")


def has_listing(template: str | None) -> bool:
    return any(match["listing"] for match in PLACEHOLDER.finditer(template or ""))
