from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from kdps.api import drawing
from kdps.cli.options import PictureFormats, with_options
from kdps.cli.running import list_written
from kdps.settings.view import View


@with_options(View)
def map(
    runs: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN...", help="Run folders. Each becomes a panel. Or one folder of kdps boundary."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the pictures and report.html.")],
    kinds: Annotated[
        list[str] | None,
        typer.Option("--kind", metavar="contour|surface|heatmap", help="All unless given. Repeatable."),
    ] = None,
    formats: PictureFormats = None,
    **options: Any,
) -> None:
    """Draw the decision potential surface over a run's prompts.

    Example: kdps map runs/first --epsilon 0.25 --format pdf --out runs/first-map
    """
    options |= {"kind": kinds or get_args(drawing.Kind), "format": formats or ["png"]}
    drawing.map(runs, out, **options)
    list_written(out, ["boundary"] if drawing.is_boundary(runs[0]) else options["kind"], options["format"])
