"""Writing a file so that it is either whole or absent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kdps.errors import KdpsError, first_line

PARTIAL = ".partial"


@contextmanager
def disk_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KdpsError(
            f"Can't write {path}: {error.strerror or first_line(error)}. Nothing already saved is lost. "
            "Make room or choose a place that you can write to, then run the command again."
        ) from error


def check_owned(folder: Path, mark: str, command: str) -> None:
    """Refuse a folder that holds something, but not the subfolder `mark` that the command makes first."""
    with disk_errors(folder):
        if folder.exists() and not (folder / mark).is_dir() and (folder.is_file() or any(folder.iterdir())):
            raise KdpsError(f"{folder} exists and was not made by `kdps {command}`. Choose another --out.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and move the file into place once it is on the disk."""
    partial = path.with_name(f".{path.name}{PARTIAL}")
    with disk_errors(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()
