from pathlib import Path
from typing import Annotated, Literal

import typer

from kdps import api
from kdps.cli.options import RunFolder
from kdps.report.text import visible


def map(
    run: RunFolder,
    out: Annotated[Path, typer.Option(help="The folder for the picture.")],
    projection: Annotated[Literal["umap", "pca"], typer.Option(help="pca is quicker.")] = "umap",
) -> None:
    """Draw the decision potential surface over a run's prompts.

    Example: kdps map runs/first --out runs/first-map
    """
    api.map(run, out, projection=projection)
    print(f"Wrote {visible(str(out / 'contour.png'))}")
