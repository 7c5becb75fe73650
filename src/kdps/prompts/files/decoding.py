"""From a file's bytes to its text."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator

from kdps.errors import KdpsError, Notify, first_line
from kdps.prompts.limits import check_size

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
]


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


def decode(data: bytes, name: str, notify: Notify) -> str:
    """Follow a byte-order mark, and otherwise expect UTF-8 or Western Windows text."""
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:4096]:
        raise KdpsError(
            f"{name} holds NUL bytes, like a binary file or unmarked UTF-16. Save it as UTF-8 text."
        )
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding == "utf-8" and _is_western(data):
            notify(
                f"{name} is not UTF-8 and was read as Windows-1252. If letters look wrong, save it as UTF-8."
            )
            return data.decode("cp1252")
        line = sum(1 for _ in lines_of(data[: error.start].decode(encoding, "replace") + "."))
        raise KdpsError(
            f"{name}, line {line}: not valid {error.encoding.upper()}. Save it as UTF-8."
        ) from error


def lines_of(text: str) -> Iterator[str]:
    """The lines with their ends. `str.splitlines` would also split at characters that belong to a prompt."""
    return (match[0] for match in re.finditer(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n", text))


def _is_western(data: bytes) -> bool:
    """Other scripts' code pages give runs of high bytes, and damaged UTF-8 still has valid sequences."""
    return (
        not re.search(rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]", data)
        and data.decode(errors="ignore").isascii()
    )
