"""From a file's bytes to its text."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator

from bs4.dammit import UnicodeDammit

from kdps.errors import KdpsError, Notify, first_line
from kdps.prompts.limits import check_size

_ENCODINGS = ["utf-8", "windows-1252"]  # Tried in this order, after the one that a byte-order mark names.


def unpacked(data: bytes, name: str) -> bytes:
    """The data, without any gzip. It is first unpacked only to be counted, so that too much takes no memory."""
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            while file.read(2**20):
                check_size(file.tell(), name)
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise KdpsError(f"{name} is a damaged gzip file ({first_line(error)}). Pack it again.") from error


def decode(data: bytes, name: str, encoding: str | None, notify: Notify) -> str:
    """The file's text, in the given encoding, or else in Unicode or Western Windows text."""
    if encoding is not None:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise KdpsError(
                f"{name} can't be read as {encoding} ({error}). Give another --encoding."
            ) from error
    if not data:
        return ""
    found = UnicodeDammit(data, user_encodings=_ENCODINGS)
    text, used = found.unicode_markup or "", found.original_encoding or "utf-8"
    if (
        found.contains_replacement_characters
        or not used.startswith(("utf-", *_ENCODINGS))
        or "\0" in text[:4096]
    ):
        raise KdpsError(
            f"{name} holds NUL bytes, or is not UTF-8, marked UTF-16 or UTF-32, or Windows-1252. "
            "Save it as UTF-8, or give its --encoding."
        )
    if used == "windows-1252":
        notify(
            f"{name} is not UTF-8 and was read as Windows-1252. If letters look wrong, give its --encoding."
        )
    return text


def lines_of(text: str) -> Iterator[str]:
    """The lines with their ends. `str.splitlines` would also split at characters that belong to a prompt."""
    return (match[0] for match in re.finditer(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n", text))
