"""Goes straight to the cache if the Hub is unreachable. Its client retries each file for 30 s."""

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
    """A context for loading `name`. Yields whether it is offline, and so reads only the cache."""
    before = constants.HF_HUB_OFFLINE
    if not (before or Path(name).exists()):
        constants.HF_HUB_OFFLINE = not _is_reachable(time.monotonic() // TRUSTED_FOR)
    try:
        yield constants.HF_HUB_OFFLINE
    finally:
        constants.HF_HUB_OFFLINE = before


@lru_cache(maxsize=1)
def _is_reachable(_period: float) -> bool:
    """Probe the Hub. The argument only makes the cached result expire."""
    try:
        get_session().head(constants.ENDPOINT, timeout=TIMEOUT, follow_redirects=False)
    except Exception:  # The client's HTTP library differs between its versions.
        return False
    return True
