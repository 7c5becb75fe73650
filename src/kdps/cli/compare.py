import sys
from pathlib import Path
from typing import Annotated, Unpack

import typer

from kdps.api import comparing
from kdps.cli.options import AsJson, with_options
from kdps.cli.running import list_written, print_json
from kdps.escaping import visible
from kdps.settings.keywords import CompareOptions
from kdps.settings.request import Request
from kdps.settings.view import Pictures


@with_options("compare")
def compare(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN_A RUN_B [RUN...]", help="Each is compared with the first.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The folder for the pictures, tables and report.html.")
    ] = None,
    as_json: AsJson = False,
    **options: Unpack[CompareOptions],
) -> None:
    """Show which answers changed from one model to another, and how the surface did.

    Example: kdps compare runs/before runs/after --max-changed 0.05 --out runs/change
    """
    from kdps.analysis.comparison.summary import objection
    from kdps.report.comparison import print_comparison

    found = comparing.compare(runs, out, **options)
    if as_json:
        print_json(found, without=["prompts", "figures"])
    else:
        print_comparison(found, found["prompts"])
        if out and found["figures"]:
            list_written(out, found["figures"], Request("compare", options).get(Pictures).format)
    if found["passed"] is False:
        for each in found["comparisons"]:
            if reason := objection(each, options.get("max_changed") or 0.0):
                print(f"The gate tripped for {visible(each['run'])}: {reason}.", file=sys.stderr)
        raise typer.Exit(1)
