import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from kdps.api import comparing
from kdps.cli.options import PictureFormats, with_options
from kdps.cli.running import list_written
from kdps.settings.view import View


@with_options(View, names=["projection", "embed_model"])
def compare(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN_A RUN_B [RUN...]", help="Each is compared with the first.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The folder for the pictures, tables and report.html.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(help="Also give every number for each value of this column.")
    ] = None,
    epsilon: Annotated[
        float, typer.Option(help="The potential under which a prompt is a well.")
    ] = comparing.EPSILON,
    max_changed: Annotated[
        float | None, typer.Option(help="Exit with 1 if a larger share of prompts is not proven unchanged.")
    ] = None,
    formats: PictureFormats = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the numbers as one JSON object.")] = False,
    **options: Any,
) -> None:
    """Show which answers changed from one model to another, and how the surface did.

    Example: kdps compare runs/before runs/after --max-changed 0.05 --out runs/change
    """
    from kdps.report.comparison import print_comparison

    options |= {"by": by, "epsilon": epsilon, "max_changed": max_changed, "format": formats or ["png"]}
    found = comparing.compare(runs, out, **options)
    prompts, figures = found.pop("prompts"), found.pop("figures")
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        print_comparison(found, prompts)
        if out and figures:
            list_written(out, list(figures), options["format"])
    if found["passed"] is False:
        share = max(each["gate_share"] for each in found["comparisons"])
        print(f"The gate tripped: {share:.1%} of the prompts are not proven unchanged.", file=sys.stderr)
        raise typer.Exit(1)
