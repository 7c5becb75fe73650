"""Limits on input, far above real use, that refuse a wrong or hostile file before memory fills."""

from collections.abc import Mapping

from kdps.errors import KdpsError

MOST_BYTES = 2_000_000_000  # Of a file, unpacked.
MOST_CHARACTERS = 20_000_000  # Of a record.
MOST_DEPTH = 100  # Of lists and objects in a record.


def check_size(size: int, name: str) -> None:
    if size > MOST_BYTES:
        raise KdpsError(f"{name} holds more than the limit of {MOST_BYTES / 1e9:g} GB, unpacked. Split it.")


def too_long(place: str) -> KdpsError:
    return KdpsError(
        f"{place}: the record is over the limit of {MOST_CHARACTERS:,} characters. "
        "Shorten it, or look for a missing line break or closing quote."
    )


def too_deep(place: str) -> KdpsError:
    return KdpsError(f"{place}: nested too deeply; the limit is {MOST_DEPTH} levels. Flatten it.")


def check_depth(record: object, place: str) -> None:
    level = [record]
    for _ in range(MOST_DEPTH + 1):
        nested = {id(item): item for item in level if isinstance(item, Mapping | list | tuple)}.values()
        if not nested:
            return
        level = [item for each in nested for item in (each.values() if isinstance(each, Mapping) else each)]
    raise too_deep(place)
