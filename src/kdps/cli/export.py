from pathlib import Path
from typing import Annotated

import typer

from kdps.api import reading
from kdps.cli.options import Epsilon, RunFolder


def export(
    run: RunFolder,
    format: Annotated[
        reading.Format | None, typer.Option(help="By default --out's ending, or jsonl.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A file to write, instead of standard output.")] = None,
    epsilon: Epsilon = None,
    delta: Annotated[float, typer.Option(help="δ of the error bounds, in runs that have them.")] = 0.05,
    lambda_: Annotated[float, typer.Option("--lambda", help="λ of Corollary 4.8.")] = 16.0,
) -> None:
    """Write one record per prompt, in input order.

    Example: kdps export runs/first --out first.csv
    """
    reading.export(run, out, format=format, epsilon=epsilon, delta=delta, lambda_=lambda_)
