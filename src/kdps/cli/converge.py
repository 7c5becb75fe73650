from typing import Unpack

import typer

from kdps.api import measuring
from kdps.cli.dry_run import DryRun, print_dry_run, required
from kdps.cli.options import ModelName, OutFolder, Prompts, Tokenizer, with_options
from kdps.cli.running import resumable
from kdps.escaping import visible
from kdps.settings.keywords import ConvergeOptions
from kdps.settings.request import Request


@with_options("converge")
def converge(
    prompts: Prompts,
    model: ModelName,
    out: OutFolder = None,
    dry_run: DryRun = False,
    tokenizer: Tokenizer = None,
    **options: Unpack[ConvergeOptions],
) -> None:
    """Show how the sampled estimate nears the true potential as K grows, and recommend a K.

    Example: kdps converge demo --limit 8 --model HuggingFaceTB/SmolLM2-135M --max-new-tokens 4 --out runs/k
    """
    from kdps.report.convergence import print_table

    if dry_run:
        request = Request("converge", options)
        print_dry_run(request, prompts, model, tokenizer)
        return
    out = required(out)
    with resumable():
        found = measuring.converge(prompts, model, out=out, tokenizer=tokenizer, **options)
    print_table(found["summary"])
    print(f"\n{found['verdict']}\nWrote the figures and tables to {visible(str(out))}")
    if found["failed"]:
        raise typer.Exit(1)
