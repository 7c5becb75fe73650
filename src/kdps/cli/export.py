from pathlib import Path
from typing import Annotated

import typer

from kdps import api
from kdps.cli.options import RunFolder


def export(
    run: RunFolder,
    format: Annotated[api.Format | None, typer.Option(help="By default --out's ending, or jsonl.")] = None,
    out: Annotated[Path | None, typer.Option(help="A file to write, instead of standard output.")] = None,
) -> None:
    """Write one record per prompt, in input order.

    Example: kdps export runs/first --out first.csv
    """
    api.export(run, out, format=format)
