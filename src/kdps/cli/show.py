from typing import Unpack

from kdps.api import reading
from kdps.cli.options import RunFolder, with_options
from kdps.settings.keywords import ShowOptions


@with_options("show")
def show(run: RunFolder, **options: Unpack[ShowOptions]) -> None:
    """Summarise a run, and list the prompts that are closest to another answer.

    Example: kdps show runs/first --top 20 --epsilon 0.25
    """
    reading.show(run, **options)
