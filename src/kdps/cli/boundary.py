from typing import Annotated, Unpack

import typer

from kdps.api import boundaries
from kdps.cli.dry_run import DryRun, print_dry_run, required
from kdps.cli.options import AsJson, ModelName, OutFolder, Tokenizer, with_options
from kdps.cli.running import list_written, print_json, resumable
from kdps.settings.exploring import Grid
from kdps.settings.keywords import BoundaryOptions
from kdps.settings.request import Request
from kdps.settings.view import Pictures


@with_options("boundary")
def boundary(
    prompts: Annotated[
        list[str],
        typer.Argument(metavar="A [B] [C]", help="Two or three prompts, or one template with {slots}."),
    ],
    model: ModelName,
    out: OutFolder = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    tokenizer: Tokenizer = None,
    **options: Unpack[BoundaryOptions],
) -> None:
    """Find where the best response changes: between two prompts, among three, or over a template's slots.

    Example: kdps boundary "Cats are" "Rivers are" --model HuggingFaceTB/SmolLM2-135M --out runs/line
    """
    from kdps.report.boundary_text import summary_lines

    if dry_run:
        from kdps.explore.boundary.search import first_prompts

        request = Request("boundary", options)
        print_dry_run(request, first_prompts(prompts, request.get(Grid)), model, tokenizer)
        return
    out = required(out)
    with resumable():
        found = boundaries.boundary(prompts, model, out=out, tokenizer=tokenizer, **options)
    if as_json:
        print_json(found, without=["figure"])
    else:
        print(*summary_lines(found), sep="\n")
        list_written(out, ["boundary"], Request("boundary", options).get(Pictures).format)
    if found["failed"]:
        raise typer.Exit(1)
