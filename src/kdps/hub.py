"""Reads the cache at once when the Hub is out of reach. The Hub's own client retries each file for half a minute."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from huggingface_hub import constants, get_session

TIMEOUT = 10  # Seconds.
TRUSTED_FOR = 30  # Seconds, which spares the parts of one model a probe each.


@contextmanager
def hub_or_cache(name: str) -> Iterator[bool]:
    """A context for loading `name`. It gives whether the Hub is out of reach, so that only the cache is read."""
    before = constants.HF_HUB_OFFLINE
    local = before or Path(name).exists()
    constants.HF_HUB_OFFLINE = before if local else not _answers(time.monotonic() // TRUSTED_FOR)
    try:
        yield constants.HF_HUB_OFFLINE
    finally:
        constants.HF_HUB_OFFLINE = before


@lru_cache(maxsize=1)
def _answers(period: float) -> bool:
    try:
        get_session().head(constants.ENDPOINT, timeout=TIMEOUT, follow_redirects=False)
    except Exception:  # The client's HTTP library differs between its versions.
        return False
    return True
