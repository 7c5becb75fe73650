import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from kdps import api
from kdps.cli.options import with_settings


@with_settings
def measure(
    prompts: Annotated[
        str,
        typer.Argument(metavar="PROMPTS", help="A .txt, .jsonl or .csv file, - for standard input, or demo."),
    ],
    model: Annotated[str, typer.Option(help="A Hugging Face name or a folder.")],
    out: Annotated[Path, typer.Option(help="The run folder. The same command resumes it.")],
    column: Annotated[
        str | None, typer.Option(help="The column that holds the prompts.", rich_help_panel="Prompts")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(help="Measure only the first prompts.", rich_help_panel="Prompts")
    ] = None,
    **options: Any,
) -> None:
    """Find each prompt's two most likely responses, and the gap between them.

    Example: kdps measure prompts.txt --model HuggingFaceTB/SmolLM2-135M --max-new-tokens 4 --out runs/first
    """
    try:
        run = api.measure(prompts, model, out=out, column=column, limit=limit, **options)
    except KeyboardInterrupt:
        print("Stopped. Finished prompts are saved, and the same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None
    api.show(run)
    if any(result.status == "error" for result in run.results):
        raise typer.Exit(1)
