from pathlib import Path
from typing import Annotated, Unpack, get_args

import typer

from kdps.api import drawing
from kdps.cli.options import with_options
from kdps.cli.running import list_written
from kdps.settings.keywords import MapOptions
from kdps.settings.request import Request
from kdps.settings.view import MapKind, Pictures


@with_options("map")
def map(
    runs: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN...", help="Run folders. Each becomes a panel. Or one folder of kdps boundary."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the pictures and report.html.")],
    **options: Unpack[MapOptions],
) -> None:
    """Write a run's page, report.html, and draw its gaps as a map.

    Example: kdps map runs/first --epsilon 0.25 --format pdf --out runs/first-map
    """
    drawing.map(runs, out, **options)
    pictures = Request("map", options).get(Pictures)
    kinds = ["boundary"] if drawing.is_boundary(runs[0]) else pictures.kind or get_args(MapKind)
    list_written(out, kinds, pictures.format)
