from typing import Annotated

import typer

from kdps import api
from kdps.cli.options import RunFolder


def show(run: RunFolder, top: Annotated[int, typer.Option(help="How many prompts to list.")] = 10) -> None:
    """Summarise a run, and list the prompts nearest the boundary.

    Example: kdps show runs/first --top 20
    """
    api.show(run, top=top)
