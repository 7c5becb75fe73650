import json
from typing import Annotated, Any

import typer

from kdps.api import boundaries
from kdps.cli.options import ModelName, OutFolder, PictureFormats, Tokenizer, with_settings
from kdps.cli.running import list_written, resumable
from kdps.errors import KdpsError
from kdps.report.boundary_text import summary_lines


@with_settings("boundary")
def boundary(
    prompts: Annotated[
        list[str],
        typer.Argument(metavar="A [B] [C]", help="Two or three prompts, or one template with {slots}."),
    ],
    model: ModelName,
    out: OutFolder,
    slots: Annotated[
        list[str] | None,
        typer.Option(
            "--slot", metavar="NAME=VALUES", help="A range, 0:100 or 0:1:0.05, or a list, a,b. Up to two."
        ),
    ] = None,
    resolution: Annotated[
        int | None, typer.Option(help="Points along an axis: 65 on a line, 129 on a plane, 33 for two slots.")
    ] = None,
    epsilon: Annotated[
        float | None, typer.Option(help="Draw this potential's isohypse, not a few round ones.")
    ] = None,
    formats: PictureFormats = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as one JSON object.")] = False,
    tokenizer: Tokenizer = None,
    **options: Any,
) -> None:
    """Find where the best response changes: between two prompts, among three, or over a template's slots.

    Example: kdps boundary "Cats are" "Rivers are" --model HuggingFaceTB/SmolLM2-135M --out runs/line
    """
    named = {name: values for name, equals, values in (slot.partition("=") for slot in slots or ()) if equals}
    if len(named) < len(slots or ()):
        raise KdpsError("Each --slot needs its own NAME=VALUES, such as age=1:90 or pet=cat,dog.")
    options |= {"slots": named, "resolution": resolution, "epsilon": epsilon, "format": formats or ["png"]}
    with resumable():
        found = boundaries.boundary(prompts, model, out=out, tokenizer=tokenizer, **options)
    del found["figure"]
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        print(*summary_lines(found), sep="\n")
        list_written(out, ["boundary"], options["format"])
    if found["failed"]:
        raise typer.Exit(1)
