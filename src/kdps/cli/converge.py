from typing import Annotated, Any

import typer

from kdps.api import measuring
from kdps.cli.options import ModelName, OutFolder, PictureFormats, Prompts, Tokenizer, with_settings
from kdps.cli.running import resumable
from kdps.escaping import visible


@with_settings("converge")
def converge(
    prompts: Prompts,
    model: ModelName,
    out: OutFolder,
    repeats: Annotated[
        int, typer.Option(help="How often each prompt is sampled, each with its own seed.")
    ] = 5,
    error: Annotated[
        float, typer.Option(help="Recommend a K for this error of the potential, in nats².")
    ] = 1.0,
    delta: Annotated[
        float, typer.Option(help="The share of estimates that may miss it; δ of the bounds.")
    ] = 0.05,
    lambdas: Annotated[
        list[float] | None,
        typer.Option("--lambda", help="Draw the chance of an error above this. Repeatable."),
    ] = None,
    formats: PictureFormats = None,
    tokenizer: Tokenizer = None,
    **options: Any,
) -> None:
    """Show how the sampled estimate nears the true potential as K grows, and recommend a K.

    Example: kdps converge demo --limit 8 --model HuggingFaceTB/SmolLM2-135M --max-new-tokens 4 --out runs/k
    """
    from kdps.report.convergence import print_table

    options |= {"repeats": repeats, "error": error, "delta": delta, "format": formats or "png"}
    with resumable():
        found = measuring.converge(
            prompts, model, out=out, tokenizer=tokenizer, lambdas=lambdas or measuring.LAMBDAS, **options
        )
    print_table(found["summary"])
    print(f"\n{found['verdict']}\nWrote the figures and tables to {visible(str(out))}")
    if found["failed"]:
        raise typer.Exit(1)
