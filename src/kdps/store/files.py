"""Writing a file so that it is either whole or absent."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kdps.errors import KdpsError, first_line

PARTIAL = ".partial"


@contextmanager
def disk_errors(path: Path | str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has all that it wants.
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


def claim(folder: Path, names: Iterable[str], command: str, also: str = "") -> None:
    """Refuse to replace a file that the command, or the one named `also`, didn't write. A hidden file lists its own."""
    with disk_errors(folder):
        own = claimed(folder, command)
        names = list(names)
        for name in names:
            if name not in {*own, *claimed(folder, also)} and os.path.lexists(folder / name):
                raise KdpsError(
                    f"{folder / name} exists and was not written by this command. Move it, or choose another --out."
                )
    with replacing(folder / f".kdps-{command}") as file:
        file.write("\n".join(sorted({*own, *names})).encode())


def remove_claimed(folder: Path, command: str) -> None:
    """Remove the files that the command has written there."""
    with disk_errors(folder):
        own = claimed(folder, command)
        for path in list(folder.iterdir()) if own else ():
            if path.name in own:
                path.unlink()


def claimed(folder: Path, command: str) -> set[str]:
    listing = folder / f".kdps-{command}"
    return set(listing.read_text(errors="replace").split()) if listing.is_file() else set()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and move the file into place once it is on the disk."""
    partial = path.with_name(f".{path.name}{PARTIAL}")
    with disk_errors(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.unlink(missing_ok=True)  # In someone else's folder, it could be a link to any file.
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()
