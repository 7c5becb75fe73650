from typing import Annotated

import typer

from kdps.api import reading
from kdps.cli.options import Epsilon, RunFolder


def show(
    run: RunFolder,
    top: Annotated[int, typer.Option(help="How many prompts to list.")] = 10,
    epsilon: Epsilon = None,
) -> None:
    """Summarise a run, and list the prompts nearest the boundary.

    Example: kdps show runs/first --top 20 --epsilon 0.25
    """
    reading.show(run, top=top, epsilon=epsilon)
