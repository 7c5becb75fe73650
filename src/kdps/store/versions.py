"""Whether this release can read what is stored.

Stored records may gain fields within one format. A field that an older run lacks reads as its default, and a
field that this release doesn't know marks a newer run.
"""

from collections.abc import Collection, Iterable
from pathlib import Path

from packaging.version import Version

from kdps.errors import KdpsError

# The package's metadata reads it here, so kdps also runs from a checkout that isn't installed.
VERSION = "0.2.0"
FORMAT = 1


def check_format(folder: Path, format: int) -> None:
    if format > FORMAT:
        raise newer_run(folder, f"it is in format {format}, and this one reads up to {FORMAT}")


def check_release(folder: Path, release: str) -> None:
    if Version(release) > Version(VERSION):
        raise newer_run(folder, f"{release}, and this is {VERSION}")


def check_known(folder: Path, stored: Iterable[str], known: Collection[str]) -> None:
    """Refuse stored fields that this release would drop."""
    unknown = sorted(set(stored) - set(known))
    if unknown:
        raise newer_run(folder, f"it has the field {unknown[0]!r}, which this one doesn't know")


def newer_run(folder: Path, sign: str) -> KdpsError:
    return KdpsError(f"{folder} was made by a newer kdps: {sign}. Upgrade kdps to open it.")
