"""From a file's bytes to its text."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator

import chardet

from kdps.errors import KdpsError, Notify, first_line
from kdps.prompts.limits import check_size

_CODE_PAGES = {
    "cp1252": "Windows-1252",
    "cp1251": "Windows-1251",
    "cp932": "Shift JIS",
    "gb18030": "GB18030",
    "big5hkscs": "Big5",
    "cp949": "Windows-949",
}
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# Detection is limited to these. Among all encodings, a short Western file is often misread.
_ENCODINGS = ("ascii", *_UNICODE, *_CODE_PAGES)


def unpacked(data: bytes, name: str) -> bytes:
    """Decompress gzip data. A first pass only checks the size, so a bomb takes no memory."""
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
    """The file's text, in the given encoding, or else in Unicode or a common Windows code page."""
    chosen = encoding or _likeliest_encoding(data)
    try:
        text = data.decode(chosen).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise KdpsError(f"{name} can't be read as {chosen} ({error}). Give another --encoding.") from error
    if encoding is None and chosen in _CODE_PAGES:
        notify(
            f"{name} is not UTF-8 and was read as {_CODE_PAGES[chosen]}. If letters look wrong, give its --encoding."
        )
    return text


def _likeliest_encoding(data: bytes) -> str:
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False)
    return found["encoding"] or "utf-8"  # To chardet, a prompt with control characters is no text.


def lines_of(text: str) -> Iterator[str]:
    """The lines with their ends. `str.splitlines` would also split at other control characters."""
    return (match[0] for match in re.finditer(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n", text))
