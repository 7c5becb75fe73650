from pathlib import Path
from typing import Annotated, Unpack

import typer

from kdps.api import reading
from kdps.cli.options import RunFolder, with_options
from kdps.settings.keywords import ExportOptions


@with_options("export")
def export(
    run: RunFolder,
    out: Annotated[Path | None, typer.Option(help="A file to write, instead of standard output.")] = None,
    **options: Unpack[ExportOptions],
) -> None:
    """Write one record per prompt, in input order.

    Example: kdps export runs/first --out first.csv
    """
    reading.export(run, out, **options)
