"""Which question and which view go with a run's settings. questions/table.py fills this in."""

from collections.abc import Callable
from typing import Any, NamedTuple

from kdps.options.settings import Settings


class Kind(NamedTuple):
    """A kind of run. Its classes are named as "module:Class", so that `--help` imports none."""

    settings: type[Settings]
    question: str
    view: str
    applies: Callable[[Any], bool] = lambda settings: True


KINDS: list[Kind] = []


def kind_of(settings: Settings) -> Kind:
    """The last kind that applies to the settings, so that an exception follows its rule."""
    kinds = [kind for kind in KINDS if isinstance(settings, kind.settings) and kind.applies(settings)]
    return kinds[-1]
